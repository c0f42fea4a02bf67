noinst_LTLIBRARIES += daemon/sched/libsched.la
daemon_sched_libsched_la_SOURCES = \
	daemon/sched/deque.c daemon/sched/deque.h \
	daemon/sched/inbound.c \
	daemon/sched/internal.h \
	daemon/sched/scheduler.c daemon/sched/scheduler.h \
	daemon/sched/sleep.c \
	daemon/sched/worker.c
EXTRA_DIST += daemon/sched/README.md
