# The protocols, which need no device.
add_library(verbs_protocol STATIC port/gids.c cm/message.c cm/route.c cm/ucm_machine.c)
target_link_libraries(verbs_protocol PUBLIC base)

add_library(verbs STATIC
	port/family.c port/helpers.c port/path.c port/port.c port/removal.c port/tuning.c
	qp/adapter.c qp/backend.c qp/connection.c qp/cq.c qp/fast_path.c qp/memory.c qp/opening.c
	qp/regions.c qp/srq.c qp/transfer.c
	cm/cma.c cm/cma_conn.c cm/directory.c cm/handshake.c cm/host.c cm/mailbox.c
	cm/scm.c cm/ucm.c)
target_link_libraries(verbs PUBLIC core verbs_protocol ibverbs mlx5)
set_target_properties(verbs verbs_protocol PROPERTIES C_VISIBILITY_PRESET hidden)
target_sources(verbs PRIVATE ${PROJECT_SOURCE_DIR}/src/base/os/rdma_core.c) # The rest of base needs no rdma-core.
