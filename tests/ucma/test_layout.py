"""The structures of the ucma ABI have one layout on every target: that of the kernel's own."""

import re

import pytest
from support.layout import TARGETS, UAPI, check_layout, rows_of

# Name, size, and the offset of each field, from rdma-core 65's rdma_user_cm.h.
LAYOUTS = """
header 8 cmd:0 in:4 out:6
ip_addr 28 family:0 port:2 data:4
addr 128 family:0 data16:2 data64:8
id_resp 4 id:0
count_resp 4 events_reported:0
create_id 24 uid:0 response:8 ps:16 qp_type:18 reserved:19
destroy_id 16 response:0 id:8 reserved:12
migrate_id 16 response:0 id:8 fd:12
bind_ip 40 response:0 addr:8 id:36
bind 136 id:0 addr_size:4 reserved:6 addr:8
resolve_ip 64 src_addr:0 dst_addr:28 id:56 timeout_ms:60
resolve_addr 272 id:0 timeout_ms:4 src_size:8 dst_size:10 reserved:12 src_addr:16 dst_addr:144
resolve_route 8 id:0 timeout_ms:4
resolve_ib_service 88 id:0 reserved:4 service_id:8 service_name:16 flags:80 reserved1:84
query 16 response:0 id:8 option:12
route_resp 208 node_guid:0 ib_route:8 src_addr:136 dst_addr:164 num_paths:192 port_num:196 \
    ibdev_index:200
addr_resp 280 node_guid:0 port_num:8 pkey:10 src_size:12 dst_size:14 src_addr:16 dst_addr:144 \
    ibdev_index:272
list_resp 8 count:0 reserved:4
service_rec 176 id:0 gid:8 pkey:24 lease:28 key:32 name:48 data8:112 data16:128 data32:144 \
    data64:160
conn_param 272 qp_num:0 qkey:4 private_data:8 private_data_len:264 srq:265 \
    responder_resources:266 initiator_depth:267 flow_control:268 retry_count:269 \
    rnr_retry_count:270 valid:271
ud_param 304 qp_num:0 qkey:4 ah_attr:8 private_data:40 private_data_len:296
ece 8 vendor_id:0 attr_mod:4
connect 288 param:0 id:272 ece:280
listen 8 id:0 backlog:4
accept 296 uid:0 param:8 id:280 ece:288
reject 264 id:0 private_data_len:4 reason:5 private_data:8
disconnect 4 id:0
init_qp_attr 16 response:0 id:8 qp_state:12
notify 8 id:0 event:4
set_option 24 optval:0 id:8 level:12 optname:16 optlen:20
join_ip_mcast 48 response:0 uid:8 addr:16 id:44
join_mcast 152 response:0 uid:8 id:16 addr_size:20 join_flags:22 addr:24
get_event 8 response:0
event 336 uid:0 id:8 event:12 status:16 param:20 reserved:324 ece:328
write_cm_event 320 id:0 event:8 status:12 arg:16
"""
ROWS = rows_of(LAYOUTS)


def test_every_structure_has_a_layout_here():
    declared = re.findall(r"^struct loom_ucm_(\w+) \{", (UAPI / "loom/ucma.h").read_text(), re.M)
    assert sorted(declared) == sorted(row[0] for row in ROWS)


@pytest.mark.parametrize("target", TARGETS)
def test_the_layout_is_the_same_and_has_no_hidden_padding(target, tmp_path):
    check_layout("loom/ucma.h", "loom_ucm_", ROWS, target, tmp_path)
