EXTRA_DIST += bench/compare.py bench/measure.py

if BENCH
# Installed, so that the programs are measured as they would be deployed.
benchdir = $(pkglibexecdir)/bench
bench_PROGRAMS = \
	bench/run_gomp bench/run_pthreadpool bench/run_serial bench/run_tbb bench/run_wsd
bench_SCRIPTS = bench/body.so bench/run_llvm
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
endif
EXTRA_DIST += bench/body.c
