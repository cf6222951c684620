# From the bottom up: each folder depends only on those before it.
add_library(core STATIC
	status/ending.c status/table.c
	progress/domain.c progress/merge.c progress/source.c progress/wait.c progress/ward.c
	object/call.c object/errors.c object/ia.c object/object.c object/pz.c
	event/cno.c event/deliver.c event/dequeue.c event/evd.c event/evd_calls.c event/evd_wait.c
	transfer/completion.c transfer/ep.c transfer/post.c transfer/queue.c transfer/srq.c transfer/watermark.c
	memory/lmr.c memory/rmr.c memory/stragglers.c memory/window.c
	cm/connect.c cm/connection.c cm/cr.c cm/csp.c cm/ep_calls.c cm/path.c cm/request.c cm/sp.c
	adapter/attributes.c adapter/counters.c adapter/extension.c adapter/open.c adapter/provider.c
	adapter/table.c)
target_link_libraries(core PUBLIC net dat2)
set_target_properties(core PROPERTIES C_VISIBILITY_PRESET hidden)
