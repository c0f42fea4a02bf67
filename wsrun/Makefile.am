bin_PROGRAMS += wsrun/wsrun
wsrun_wsrun_SOURCES = wsrun/command.c wsrun/command.h wsrun/main.c
wsrun_wsrun_LDADD = common/loader/libloader.la proto/libproto.la common/base/libbase.la
wsrun_wsrun_LDFLAGS = -Wl,--as-needed
dist_completion_DATA += wsrun/completion/wsrun

# The runtime has a folder of its own, where the dynamic loader finds it only if told to.
openmp_LTLIBRARIES = wsrun/libgomp.la
wsrun_libgomp_la_SOURCES = \
	wsrun/base/context.c wsrun/base/context.h \
	wsrun/base/report.c wsrun/base/report.h \
	wsrun/members/carrier.c wsrun/members/carrier.h \
	wsrun/members/confine.c wsrun/members/confine.h \
	wsrun/members/credentials.c wsrun/members/credentials.h \
	wsrun/members/group.c wsrun/members/group.h \
	wsrun/members/interpose.c \
	wsrun/members/lifetime.c wsrun/members/lifetime.h \
	wsrun/members/member.h \
	wsrun/members/niceness.c wsrun/members/niceness.h \
	wsrun/members/pool.c wsrun/members/pool.h \
	wsrun/members/ready.c wsrun/members/ready.h \
	wsrun/members/seats.c wsrun/members/seats.h \
	wsrun/members/stalls.c wsrun/members/stalls.h \
	wsrun/members/wait.c wsrun/members/wait.h \
	wsrun/members/wait_list.c wsrun/members/wait_list.h \
	wsrun/members/watchdog.c wsrun/members/watchdog.h \
	wsrun/openmp/teams/entry.h \
	wsrun/openmp/teams/iterations.h \
	wsrun/openmp/teams/settings.c wsrun/openmp/teams/settings.h \
	wsrun/openmp/teams/team.c wsrun/openmp/teams/team.h \
	wsrun/openmp/tasks/depend.c wsrun/openmp/tasks/depend.h \
	wsrun/openmp/tasks/task.c wsrun/openmp/tasks/task.h \
	wsrun/openmp/tasks/task_pool.c wsrun/openmp/tasks/task_pool.h \
	wsrun/openmp/tasks/task_reduction.c wsrun/openmp/tasks/task_reduction.h \
	wsrun/openmp/tasks/taskloop.c \
	wsrun/openmp/affinity.c wsrun/openmp/affinity.h \
	wsrun/openmp/allocator.c wsrun/openmp/allocator.h \
	wsrun/openmp/barrier.c wsrun/openmp/barrier.h \
	wsrun/openmp/lock.c \
	wsrun/openmp/loop.c \
	wsrun/openmp/ordered.c wsrun/openmp/ordered.h \
	wsrun/openmp/region.c wsrun/openmp/region.h \
	wsrun/openmp/routines.c \
	wsrun/openmp/schedule.c wsrun/openmp/schedule.h \
	wsrun/openmp/target.c \
	wsrun/openmp/work_share.c wsrun/openmp/work_share.h \
	wsrun/objects/object.c wsrun/objects/object.h \
	wsrun/objects/scope.c wsrun/objects/scope.h \
	wsrun/adopt/adopt.c wsrun/adopt/adopt.h \
	wsrun/adopt/copies.h \
	wsrun/adopt/llvm.c wsrun/adopt/llvm.h \
	wsrun/adopt/mkl.c wsrun/adopt/mkl.h \
	wsrun/adopt/openblas.c wsrun/adopt/openblas.h \
	wsrun/adopt/openblas_openmp.c wsrun/adopt/openblas_openmp.h \
	wsrun/adopt/threads.c wsrun/adopt/threads.h \
	wsrun/binding/binding.c \
	wsrun/binding/unserved.c wsrun/binding/unserved.h
wsrun_libgomp_la_LIBADD = libclient/libcore.la $(COMMON_LIBS)
# A home may use no thread-local storage, which lazy binding would. Its threads outlive a dlclose().
wsrun_libgomp_la_LDFLAGS = -version-info 1:0:0 -no-undefined -Wl,-z,now -Wl,-z,nodelete \
	-Wl,-Bsymbolic-functions -Wl,--gc-sections -Wl,--version-script=$(srcdir)/wsrun/openmp/libgomp.map
EXTRA_wsrun_libgomp_la_DEPENDENCIES = wsrun/openmp/libgomp.map
EXTRA_DIST += wsrun/openmp/libgomp.map

pkgconfig_DATA += wsrun/wsd-openmp.pc
