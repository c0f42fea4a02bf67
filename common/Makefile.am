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
	common/base/lock.h \
	common/base/memfd.c common/base/memfd.h \
	common/base/oom.c common/base/oom.h \
	common/base/process.c common/base/process.h \
	common/base/sanitizer.h \
	common/base/table.c common/base/table.h \
	common/base/text.c common/base/text.h \
	common/base/ticker.h \
	common/base/timers.c common/base/timers.h \
	common/base/user.h \
	common/base/util.h

common_loader_libloader_la_SOURCES = \
	common/loader/bundle.c common/loader/bundle.h \
	common/loader/copy_file.c common/loader/copy_file.h \
	common/loader/dependencies.c common/loader/dependencies.h \
	common/loader/image.c common/loader/image.h \
	common/loader/library_search.c common/loader/library_search.h \
	common/loader/library_sources.c common/loader/library_sources.h \
	common/loader/loader.c common/loader/loader.h \
	common/loader/plugin.c common/loader/plugin.h \
	common/loader/relink.c common/loader/relink.h \
	common/loader/shared_library.c common/loader/shared_library.h \
	common/loader/symbols.c common/loader/symbols.h \
	common/loader/traits.c common/loader/traits.h

common_runtime_libruntime_la_SOURCES = \
	common/runtime/batch.c common/runtime/batch.h \
	common/runtime/dependency.c common/runtime/dependency.h \
	common/runtime/finish.c common/runtime/finish.h \
	common/runtime/follow_up.c common/runtime/follow_up.h \
	common/runtime/fork.c common/runtime/fork.h \
	common/runtime/host.h \
	common/runtime/job.c common/runtime/job.h \
	common/runtime/join_tree.c common/runtime/join_tree.h \
	common/runtime/loop.c common/runtime/loop.h \
	common/runtime/nested_loop.c common/runtime/nested_loop.h \
	common/runtime/prefault.h \
	common/runtime/reduction.c common/runtime/reduction.h \
	common/runtime/scratch.c common/runtime/scratch.h \
	common/runtime/spawn_queue.h \
	common/runtime/start.c common/runtime/start.h \
	common/runtime/strand.c common/runtime/strand.h

common_sched_libsched_la_SOURCES = \
	common/sched/deque.c common/sched/deque.h \
	common/sched/internal.h \
	common/sched/scheduler.h \
	common/sched/seating.c \
	common/sched/setup.c \
	common/sched/sleep.c \
	common/sched/task_queue.c common/sched/task_queue.h \
	common/sched/worker.c
