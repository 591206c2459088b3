/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOMIB_ANSWER_H
#define LOOMIB_ANSWER_H

#include "qp.h"

/* Owes the answer to the request at the expected PSN, which takes @packets of them. */
struct loomib_answer *loomib_answer_add(struct loomib_qp *qp, const struct loomib_packet *request,
					u32 packets);
/* Owes it again, if it is still known. */
void loomib_answer_again(struct loomib_qp *qp, const struct loomib_packet *duplicate);
/* Sends what an RC responder owes. Returns true if some is left. */
bool loomib_send_answers(struct loomib_qp *qp);
void loomib_answer_probe(struct loomib_qp *qp);

#endif
