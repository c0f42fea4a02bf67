EXTRA_DIST += \
	bench/body.c bench/clock.h bench/counters.c bench/nothing.c bench/openmp/blas_callback.c \
	bench/stamps_module.c \
	bench/chart.py bench/compare.py bench/constructs.py bench/controls.py bench/costs.py \
	bench/counts.py bench/day.py bench/gzip_files.py bench/launch.py bench/loops.py \
	bench/measure.py bench/openmp.py bench/openmp_programs.py bench/pools.py \
	bench/python_stack.py bench/python_workloads.py bench/report.py bench/rounds.py \
	bench/rows.py bench/scaling.py bench/service.py bench/sharing.py bench/tasks.py \
	bench/tasks/Cargo.toml bench/tasks/rayon.rs bench/tasks/Tasks.java

# The tests check this module's published answers too.
bench_tasks_workloads_la_SOURCES = \
	bench/tasks/kernels.c bench/tasks/kernels.h bench/tasks/module.c bench/tasks/module.h \
	bench/tasks/module_fork.c bench/tasks/trees.h
bench_tasks_workloads_la_LIBADD = $(NETTLE_LIBS) -lm
bench_tasks_workloads_la_LDFLAGS = $(MODULE_FLAGS) -rpath $(pkglibexecdir)/bench

if BENCH
# Installed, so that the programs are measured as they would be deployed.
benchdir = $(pkglibexecdir)/bench
bench_PROGRAMS = \
	bench/constructs_gomp bench/growth bench/phases bench/stamps \
	bench/run_echo bench/run_gomp bench/run_pthreadpool bench/run_serial \
	bench/run_local bench/run_tbb bench/run_wsd \
	bench/tasks_gomp bench/tasks_local bench/tasks_sort bench/tasks_tbb bench/tasks_wsd
bench_LTLIBRARIES = bench/tasks/workloads.la
bench_SCRIPTS = bench/blas_callback.so bench/body.so bench/libkernels.so bench/nothing.so \
	bench/stamps.so bench/constructs_llvm bench/run_llvm bench/tasks_llvm
CLEANFILES += $(bench_SCRIPTS) $(COUNTED_COMMON) $(COUNTED_DAEMON) $(COUNTED_CORE) \
	$(COUNTED_CLIENT) $(COUNTED_OPENMP)

RUNNER = bench/body.h bench/loop_set.c bench/loop_set.h bench/runner.c bench/runner.h
BESIDE = -Wl,-rpath,'$$ORIGIN'

bench/body.so: bench/body.c bench/body.h
	$(AM_V_CCLD)$(MKDIR_P) bench && $(COMPILE) -O3 -shared -fPIC -Wl,-soname,body.so \
		-Wl,-Bsymbolic $< -o $@

bench/nothing.so: bench/nothing.c
	$(AM_V_CCLD)$(MKDIR_P) bench && $(COMPILE) -shared -fPIC $< -o $@

bench/stamps.so: bench/stamps_module.c bench/stamps.h
	$(AM_V_CCLD)$(MKDIR_P) bench && $(COMPILE) -shared -fPIC $< -o $@

# Copies of the daemon and the libraries with counters.c in them. They are slow to build, so only on
# request. Each source is an object of its own, since --wrap works only between objects.
counted = $(patsubst %.c,bench/counted/%.o,$(filter %.c,$(1)))
COUNTED_COMMON = $(call counted,$(proto_libproto_la_SOURCES) $(common_base_libbase_la_SOURCES) \
	$(common_loader_libloader_la_SOURCES) $(common_runtime_libruntime_la_SOURCES) \
	$(common_sched_libsched_la_SOURCES))
COUNTED_DAEMON = $(call counted,$(daemon_wsd_SOURCES))
COUNTED_CORE = $(call counted,$(libclient_libcore_la_SOURCES))
COUNTED_CLIENT = $(call counted,$(libclient_libwsclient_la_SOURCES))
COUNTED_OPENMP = $(call counted,$(wsrun_libgomp_la_SOURCES))
LINK_COUNTED = $(COMPILE) -fPIC $(srcdir)/bench/counters.c $(COUNTED_COMMON) proto/wsd.pb-c.c \
	-Wl,--wrap=deque_steal,--wrap=pthread_mutex_lock,-z,now

bench/counted/%.o: %.c daemon/wsd libclient/libwsclient.la wsrun/libgomp.la
	$(AM_V_CC)$(MKDIR_P) $(@D) && $(COMPILE) -fPIC -fsanitize=thread -Wno-tsan -c $< -o $@

.PHONY: install-counted
install-counted: $(COUNTED_COMMON) $(COUNTED_DAEMON) $(COUNTED_CORE) $(COUNTED_CLIENT) $(COUNTED_OPENMP)
	$(MKDIR_P) $(DESTDIR)$(benchdir)/counted
	$(AM_V_CCLD)$(LINK_COUNTED) $(COUNTED_DAEMON) daemon/config/.libs/libplacement.a $(PROTOBUF_C_LIBS) \
		$(HWLOC_LIBS) $(filter -l% -L%,$(daemon_wsd_LDADD)) -o $(DESTDIR)$(benchdir)/counted/wsd
	$(AM_V_CCLD)$(LINK_COUNTED) $(COUNTED_CORE) $(COUNTED_CLIENT) $(PROTOBUF_C_LIBS) -shared \
		-Wl,--version-script=$(srcdir)/libclient/libwsclient.map \
		-o $(DESTDIR)$(benchdir)/counted/libwsclient.so.1
	$(AM_V_CCLD)$(LINK_COUNTED) $(COUNTED_CORE) $(COUNTED_OPENMP) $(PROTOBUF_C_LIBS) -shared \
		-Wl,-Bsymbolic-functions,--version-script=$(srcdir)/wsrun/openmp/libgomp.map \
		-o $(DESTDIR)$(benchdir)/counted/libgomp.so.1

bench/run_llvm: bench/pool_openmp.c bench/loop_set.o bench/runner.o bench/body.so
	$(AM_V_CCLD)$(CLANG) -O2 -fopenmp=libomp -I$(srcdir) $(WARNINGS) $< bench/loop_set.o \
		bench/runner.o bench/body.so $(BESIDE) -o $@

bench/blas_callback.so: bench/openmp/blas_callback.c
	$(AM_V_CCLD)$(CC) -O2 -shared -fPIC $(OPENMP_CFLAGS) $(WARNINGS) $< -o $@

bench/constructs_llvm: bench/openmp/constructs.c
	$(AM_V_CCLD)$(CLANG) -O2 -fopenmp=libomp -I$(srcdir) $(WARNINGS) $< -o $@

bench_constructs_gomp_SOURCES = bench/openmp/constructs.c
bench_constructs_gomp_CFLAGS = $(AM_CFLAGS) $(OPENMP_CFLAGS)
bench_growth_SOURCES = bench/growth.c
bench_growth_LDADD = libclient/libwsclient.la
bench_phases_SOURCES = bench/openmp/phases.c
bench_phases_CFLAGS = $(AM_CFLAGS) $(OPENMP_CFLAGS)
bench_run_echo_SOURCES = $(RUNNER) bench/pool_echo.c
bench_run_echo_LDADD = bench/body.so
bench_run_echo_LDFLAGS = $(BESIDE)
bench_run_gomp_SOURCES = $(RUNNER) bench/pool_openmp.c
bench_run_gomp_CFLAGS = $(AM_CFLAGS) $(OPENMP_CFLAGS)
bench_run_gomp_LDADD = bench/body.so
bench_run_gomp_LDFLAGS = $(BESIDE)
bench_run_local_SOURCES = $(RUNNER) bench/pool_local.cpp
bench_run_local_LDADD = bench/body.so libclient/libwsclient.la
bench_run_local_LDFLAGS = $(BESIDE)
bench_run_pthreadpool_SOURCES = $(RUNNER) bench/pool_pthreadpool.c
bench_run_pthreadpool_LDADD = bench/body.so -lpthreadpool
bench_run_pthreadpool_LDFLAGS = $(BESIDE)
bench_run_serial_SOURCES = $(RUNNER) bench/pool_serial.c
bench_run_serial_LDADD = bench/body.so
bench_run_serial_LDFLAGS = $(BESIDE)
bench_stamps_SOURCES = bench/stamps.c bench/stamps.h
bench_stamps_LDADD = libclient/libwsclient.la
bench_run_tbb_SOURCES = $(RUNNER) bench/pool_tbb.cpp
bench_run_tbb_LDADD = bench/body.so $(TBB_LIBS)
bench_run_tbb_LDFLAGS = $(BESIDE)
bench_run_wsd_SOURCES = $(RUNNER) bench/pool_wsd.c
bench_run_wsd_LDADD = bench/body.so libclient/libwsclient.la
bench_run_wsd_LDFLAGS = $(BESIDE)

TIMER = bench/tasks/timer.c bench/tasks/timer.h

bench/libkernels.so: bench/tasks/kernels.c bench/tasks/kernels.h
	$(AM_V_CCLD)$(MKDIR_P) bench && $(COMPILE) -shared -fPIC -Wl,-soname,libkernels.so $< \
		$(NETTLE_LIBS) -lm -o $@

bench/tasks_llvm: bench/tasks/pool_openmp.c bench/tasks/timer.o bench/libkernels.so
	$(AM_V_CCLD)$(CLANG) -O2 -fopenmp=libomp -I$(srcdir) $(WARNINGS) $< bench/tasks/timer.o \
		bench/libkernels.so $(BESIDE) -o $@

bench_tasks_gomp_SOURCES = $(TIMER) bench/tasks/pool_openmp.c
bench_tasks_gomp_CFLAGS = $(AM_CFLAGS) $(OPENMP_CFLAGS)
bench_tasks_gomp_LDADD = bench/libkernels.so
bench_tasks_gomp_LDFLAGS = $(BESIDE)
bench_tasks_local_SOURCES = $(TIMER) bench/tasks/pool_local.cpp
bench_tasks_local_LDADD = bench/libkernels.so libclient/libwsclient.la
bench_tasks_local_LDFLAGS = $(BESIDE)
bench_tasks_sort_SOURCES = bench/tasks/sort.cpp
bench_tasks_sort_CXXFLAGS = $(AM_CXXFLAGS) $(OPENMP_CFLAGS)
bench_tasks_sort_LDADD = libclient/libwsclient.la $(TBB_LIBS)
bench_tasks_tbb_SOURCES = $(TIMER) bench/tasks/pool_tbb.cpp
bench_tasks_tbb_LDADD = bench/libkernels.so $(TBB_LIBS)
bench_tasks_tbb_LDFLAGS = $(BESIDE)
bench_tasks_wsd_SOURCES = $(TIMER) bench/tasks/pool_wsd.c
bench_tasks_wsd_LDADD = bench/libkernels.so libclient/libwsclient.la
bench_tasks_wsd_LDFLAGS = $(BESIDE)
endif
