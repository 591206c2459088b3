"""The structures of the CM-only interface keep one layout, on every target and for ever."""

import re

import pytest
from support import layout

HEADER = "loom/cm_user.h"
ROWS = layout.rows_of("""
path 56 sgid:0 dgid:16 flow_label:32 slid:36 dlid:38 pkey:40 sl:42 mtu:43 rate:44 \
    packet_life_time:45 hop_limit:46 traffic_class:47
listen 80 service_id:0 compare_offset:8 compare_len:9 compare:16
req 152 service_id:0 node_guid:8 primary:16 alternate:72 qp_num:128 starting_psn:132 qp_type:136 \
    responder_resources:137 initiator_depth:138 flow_control:139 remote_cm_response_timeout:140 \
    local_cm_response_timeout:141 max_cm_retries:142 retry_count:143 rnr_retry_count:144 srq:145
rep 16 qp_num:0 starting_psn:4 responder_resources:8 initiator_depth:9 failover:10 \
    flow_control:11 rnr_retry_count:12 srq:13
rej 80 reason:0 info_len:2 info:8
mra 8 service_timeout:0
lap 64 path:0 cm_response_timeout:56
apr 80 status:0 info_len:1 info:8
sidr_req 80 service_id:0 node_guid:8 path:16 timeout_ms:72 max_cm_retries:76
sidr_rep 88 qp_num:0 qkey:4 status:8 info_len:9 info:16
status 16 node_guid:0 port:8 state:12
event 496 type:0 error:4 status:8 data_len:28 data:32 req:256
report 512 context:0 id:8 listener:12 event:16
version 16 version:0 max_ids:4 max_backlog:8 max_unread:12
id_cmd 8 id:0
context_cmd 16 id:0 context:8
query_cmd 24 id:0 status:8
listen_cmd 88 id:0 backlog:4 listen:8
send_cmd 232 id:0 data_len:4 data:8
req_cmd 384 message:232
rep_cmd 248 message:232
rej_cmd 312 message:232
mra_cmd 240 message:232
lap_cmd 296 message:232
apr_cmd 312 message:232
sidr_req_cmd 312 message:232
sidr_rep_cmd 320 message:232
qp_path 40 dgid:0 flow_label:16 dlid:20 pkey_index:22 port:24 timeout:25 sl:26 src_path_bits:27 \
    static_rate:28 is_global:29 sgid_index:30 hop_limit:31 traffic_class:32
qp_attr 112 mask:0 access_flags:4 dest_qp_num:8 rq_psn:12 sq_psn:16 path_mtu:20 \
    path_mig_state:21 max_rd_atomic:22 max_dest_rd_atomic:23 min_rnr_timer:24 retry_cnt:25 \
    rnr_retry:26 primary:32 alternate:72
qp_attr_cmd 120 id:0 qp_state:4 attr:8
""")


def test_every_structure_has_a_row():
    text = (layout.UAPI / HEADER).read_text()
    declared = re.findall(r"^struct loom_cm_(\w+) \{", text, re.M)
    declared += [f"{name}_cmd" for name in re.findall(r"^LOOM_CM_MESSAGE_CMD\((\w+)", text, re.M)]
    assert sorted(declared) == sorted(row[0] for row in ROWS)


@pytest.mark.parametrize("target", layout.TARGETS)
def test_the_layout(target, tmp_path):
    layout.check_layout(HEADER, "loom_cm_", ROWS, target, tmp_path)
