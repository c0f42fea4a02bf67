# What the daemon and the library both link, with proto/, highest layer first.
COMMON_LIBS = common/runtime/libruntime.la common/loader/libloader.la common/sched/libsched.la \
	proto/libproto.la common/base/libbase.la
noinst_LTLIBRARIES += $(COMMON_LIBS)
EXTRA_DIST += common/sched/README.md

common_base_libbase_la_SOURCES = \
	common/base/cgroup.c common/base/cgroup.h \
	common/base/child.c common/base/child.h \
	common/base/descriptor.c common/base/descriptor.h \
	common/base/error.c common/base/error.h \
	common/base/fp_mode.h \
	common/base/futex.h \
	common/base/list.h \
	common/base/memfd.c common/base/memfd.h \
	common/base/oom.c common/base/oom.h \
	common/base/table.c common/base/table.h \
	common/base/text.c common/base/text.h \
	common/base/util.h

common_loader_libloader_la_SOURCES = \
	common/loader/bundle.c common/loader/bundle.h \
	common/loader/dependencies.c common/loader/dependencies.h \
	common/loader/image.c common/loader/image.h \
	common/loader/library_search.c common/loader/library_search.h \
	common/loader/library_sources.c common/loader/library_sources.h \
	common/loader/loader.c common/loader/loader.h \
	common/loader/plugin.c common/loader/plugin.h \
	common/loader/relink.c common/loader/relink.h \
	common/loader/shared_library.c common/loader/shared_library.h \
	common/loader/traits.c common/loader/traits.h

common_runtime_libruntime_la_SOURCES = \
	common/runtime/frame.c common/runtime/frame.h \
	common/runtime/spawn_queue.h \
	common/runtime/work.c common/runtime/work.h

common_sched_libsched_la_SOURCES = \
	common/sched/deque.c common/sched/deque.h \
	common/sched/internal.h \
	common/sched/scheduler.c common/sched/scheduler.h \
	common/sched/seating.c \
	common/sched/sleep.c \
	common/sched/worker.c
