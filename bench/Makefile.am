EXTRA_DIST += \
	bench/clock.h bench/compare.py bench/loops.py bench/measure.py bench/report.py \
	bench/service.py bench/sharing.py bench/tasks.py bench/tasks/Cargo.toml bench/tasks/rayon.rs bench/tasks/Tasks.java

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
	bench/run_gomp bench/run_pthreadpool bench/run_serial bench/run_tbb bench/run_wsd \
	bench/tasks_gomp bench/tasks_tbb bench/tasks_wsd
bench_LTLIBRARIES = bench/tasks/workloads.la
bench_SCRIPTS = bench/body.so bench/libkernels.so bench/run_llvm bench/tasks_llvm
CLEANFILES += $(bench_SCRIPTS)

RUNNER = bench/body.h bench/runner.c bench/runner.h
BESIDE = -Wl,-rpath,'$$ORIGIN'

bench/body.so: bench/body.c bench/body.h
	$(AM_V_CCLD)$(MKDIR_P) bench && $(COMPILE) -shared -fPIC -Wl,-soname,body.so -Wl,-Bsymbolic $< -o $@

bench/run_llvm: bench/pool_openmp.c bench/runner.o bench/body.so
	$(AM_V_CCLD)$(CLANG) -O2 -fopenmp=libomp -I$(srcdir) $(WARNINGS) $< bench/runner.o \
		bench/body.so $(BESIDE) -o $@

bench_run_gomp_SOURCES = $(RUNNER) bench/pool_openmp.c
bench_run_gomp_CFLAGS = $(AM_CFLAGS) $(OPENMP_CFLAGS)
bench_run_gomp_LDADD = bench/body.so
bench_run_gomp_LDFLAGS = $(BESIDE)
bench_run_pthreadpool_SOURCES = $(RUNNER) bench/pool_pthreadpool.c
bench_run_pthreadpool_LDADD = bench/body.so -lpthreadpool
bench_run_pthreadpool_LDFLAGS = $(BESIDE)
bench_run_serial_SOURCES = $(RUNNER) bench/pool_serial.c
bench_run_serial_LDADD = bench/body.so
bench_run_serial_LDFLAGS = $(BESIDE)
bench_run_tbb_SOURCES = $(RUNNER) bench/pool_tbb.cpp
bench_run_tbb_LDADD = bench/body.so $(TBB_LIBS)
bench_run_tbb_LDFLAGS = $(BESIDE)
bench_run_wsd_SOURCES = $(RUNNER) bench/pool_wsd.c
bench_run_wsd_LDADD = libclient/libwsclient.la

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
bench_tasks_tbb_SOURCES = $(TIMER) bench/tasks/pool_tbb.cpp
bench_tasks_tbb_LDADD = bench/libkernels.so $(TBB_LIBS)
bench_tasks_tbb_LDFLAGS = $(BESIDE)
bench_tasks_wsd_SOURCES = $(TIMER) bench/tasks/pool_wsd.c
bench_tasks_wsd_LDADD = bench/libkernels.so libclient/libwsclient.la
bench_tasks_wsd_LDFLAGS = $(BESIDE)
endif
EXTRA_DIST += bench/body.c
