noinst_LTLIBRARIES += daemon/sched/libsched.la
daemon_sched_libsched_la_SOURCES = \
	daemon/sched/deque.c daemon/sched/deque.h \
	daemon/sched/internal.h \
	daemon/sched/scheduler.c daemon/sched/scheduler.h \
	daemon/sched/sleep.c \
	daemon/sched/staff.c \
	daemon/sched/worker.c
EXTRA_DIST += daemon/sched/README.md

# A library, so that tests can give it any machine.
noinst_LTLIBRARIES += daemon/control/libplan.la
daemon_control_libplan_la_SOURCES = \
	daemon/control/plan.c daemon/control/plan.h
daemon_control_libplan_la_LIBADD = $(HWLOC_LIBS)

bin_PROGRAMS += daemon/wsd
daemon_wsd_SOURCES = \
	daemon/jobs/account.c daemon/jobs/account.h \
	daemon/jobs/board.c daemon/jobs/board.h \
	daemon/jobs/census.c daemon/jobs/census.h \
	daemon/jobs/fault.c daemon/jobs/fault.h \
	daemon/jobs/flow.c daemon/jobs/flow.h \
	daemon/jobs/follow_up.c daemon/jobs/follow_up.h \
	daemon/jobs/fork.c daemon/jobs/fork.h \
	daemon/jobs/graph.c daemon/jobs/graph.h \
	daemon/jobs/job.c daemon/jobs/job.h \
	daemon/jobs/library_calls.c daemon/jobs/library_calls.h \
	daemon/jobs/lock_waiters.c daemon/jobs/lock_waiters.h \
	daemon/jobs/loop.c daemon/jobs/loop.h \
	daemon/jobs/mappings.c daemon/jobs/mappings.h \
	daemon/jobs/nested_loop.c daemon/jobs/nested_loop.h \
	daemon/jobs/patrol.c daemon/jobs/patrol.h \
	daemon/jobs/poke.c daemon/jobs/poke.h \
	daemon/jobs/pool.c daemon/jobs/pool.h \
	daemon/jobs/post.c daemon/jobs/post.h \
	daemon/jobs/prefault.c daemon/jobs/prefault.h \
	daemon/jobs/promise.c daemon/jobs/promise.h \
	daemon/jobs/quota.c daemon/jobs/quota.h \
	daemon/jobs/ring.c daemon/jobs/ring.h \
	daemon/jobs/shares.c daemon/jobs/shares.h \
	daemon/jobs/start.c daemon/jobs/start.h \
	daemon/jobs/strand.c daemon/jobs/strand.h \
	daemon/jobs/subtotal.c daemon/jobs/subtotal.h \
	daemon/jobs/surroundings.c daemon/jobs/surroundings.h \
	daemon/jobs/trace.c daemon/jobs/trace.h \
	daemon/jobs/watch.c daemon/jobs/watch.h \
	daemon/jobs/wrecks.c daemon/jobs/wrecks.h \
	daemon/modules/interpose.c daemon/modules/interpose.h \
	daemon/modules/module_locale.c daemon/modules/module_locale.h \
	daemon/modules/module_set.c daemon/modules/module_set.h \
	daemon/modules/module_state.c daemon/modules/module_state.h \
	daemon/modules/module_threads.c daemon/modules/module_threads.h \
	daemon/modules/probe.c daemon/modules/probe.h \
	daemon/modules/residue.h \
	daemon/modules/shared_locks.c daemon/modules/shared_locks.h \
	daemon/modules/static_tls.c daemon/modules/static_tls.h \
	daemon/modules/thread_data.c daemon/modules/thread_data.h \
	daemon/control/client.c daemon/control/client.h \
	daemon/control/configuration.c daemon/control/configuration.h \
	daemon/control/detach.c daemon/control/detach.h \
	daemon/control/errand.c daemon/control/errand.h \
	daemon/control/events.c daemon/control/events.h \
	daemon/control/leave.c daemon/control/leave.h \
	daemon/control/listener.c daemon/control/listener.h \
	daemon/control/log.c daemon/control/log.h \
	daemon/control/mailbox.c daemon/control/mailbox.h \
	daemon/control/main.c \
	daemon/control/peer.c daemon/control/peer.h \
	daemon/control/poller.h \
	daemon/control/poller_epoll.c \
	daemon/control/poller_uring.c \
	daemon/control/reclaim.c daemon/control/reclaim.h \
	daemon/control/reload.c daemon/control/reload.h \
	daemon/control/renewal.c daemon/control/renewal.h \
	daemon/control/request_module.c \
	daemon/control/request_status.c \
	daemon/control/request_submit.c \
	daemon/control/request_trace.c \
	daemon/control/requests.c daemon/control/requests.h \
	daemon/control/seats.c daemon/control/seats.h \
	daemon/control/server.c daemon/control/server.h \
	daemon/control/settings.c daemon/control/settings.h \
	daemon/control/shedding.c daemon/control/shedding.h \
	daemon/control/supervisor.c daemon/control/supervisor.h \
	daemon/control/timers.c daemon/control/timers.h \
	daemon/control/tracing.c daemon/control/tracing.h \
	daemon/control/unloading.c daemon/control/unloading.h
daemon_wsd_LDADD = daemon/sched/libsched.la daemon/control/libplan.la proto/libproto.la \
	$(URING_LIBS) $(SYSTEMD_LIBS) $(INIH_LIBS)
