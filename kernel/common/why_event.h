/* SPDX-License-Identifier: GPL-2.0 */
/* The class of each driver's tracepoint for why.h. It is read again with the driver's trace.h. */
DECLARE_EVENT_CLASS(loom_why,
	TP_PROTO(const struct loom_why *why, struct va_format *vaf),
	TP_ARGS(why, vaf),
	TP_STRUCT__entry(
		__array(char, cause, 12)
		__field(int, owner)
		__field(bool, unnoticed)
		__vstring(sentence, vaf->fmt, vaf->va)
	),
	TP_fast_assign(
		strscpy_pad(__entry->cause, loom_cause_name(why->cause), sizeof(__entry->cause));
		__entry->owner = why->owner;
		__entry->unnoticed = why->unnoticed;
		__assign_vstr(sentence, vaf->fmt, vaf->va);
	),
	TP_printk("cause=%s owner=%d unnoticed=%d %s", __entry->cause, __entry->owner,
		  __entry->unnoticed, __get_str(sentence))
);
