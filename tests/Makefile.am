EXTRA_DIST += tests/aarch64 tests/abi tests/bench tests/cmake.sh tests/debian_sources.sh tests/fuzz \
	tests/installcheck.sh tests/interleavings tests/layers.py tests/planted_bugs.py \
	tests/run.sh.in tests/systemd tests/wsrun/conda.sh tests/wsrun/gcc_suite.py \
	tests/wsrun/programs/habits.py

if HAVE_TESTS
# The suites, in the order that they run. Each is in the folder that mirrors what it tests.
SUITES = \
	tests/common/sched/test_deque \
	tests/common/sched/test_scheduler \
	tests/common/sched/test_seating \
	tests/common/runtime/test_runtime \
	tests/common/runtime/test_loops \
	tests/libclient/test_bad_jobs \
	tests/libclient/test_futures \
	tests/libclient/test_buffers \
	tests/common/loader/test_modules \
	tests/proto/test_protocol \
	tests/daemon/test_daemon \
	tests/common/runtime/test_reductions \
	tests/common/runtime/test_tasks \
	tests/common/runtime/test_graphs \
	tests/common/runtime/test_foreach \
	tests/common/runtime/test_shapes \
	tests/common/runtime/test_failures \
	tests/libclient/test_files \
	tests/common/loader/test_unloading \
	tests/libclient/test_local_jobs \
	tests/libclient/test_closures \
	tests/libclient/test_lambdas \
	tests/daemon/test_loans \
	tests/wsrun/test_openmp \
	tests/wsrun/test_members \
	tests/wsrun/test_launcher \
	tests/wsrun/test_binding \
	tests/wsrun/test_llvm \
	tests/wsrun/test_openblas \
	tests/wsrun/test_python \
	tests/modules/test_stock \
	tests/libclient/test_debugging \
	tests/libclient/test_autostart \
	tests/wsctl/test_wsctl \
	tests/wsctl/test_metrics \
	tests/examples/test_examples \
	tests/daemon/test_shares \
	tests/daemon/test_controls \
	tests/daemon/test_limits \
	tests/daemon/test_faults \
	tests/daemon/test_crash_reports \
	tests/libclient/test_reattach \
	tests/libclient/test_processes \
	tests/daemon/test_trust \
	tests/common/loader/test_libraries \
	tests/daemon/test_leftovers \
	tests/daemon/test_module_env \
	tests/libclient/test_embedding \
	tests/libclient/test_timeouts \
	tests/daemon/test_give_back \
	tests/daemon/test_system \
	tests/daemon/test_chaos \
	tests/daemon/test_sizing \
	tests/daemon/test_configuration \
	tests/daemon/test_long
check_PROGRAMS = $(SUITES) tests/programs/lambdas tests/wsrun/programs/cases
check_LTLIBRARIES = tests/modules/callbacks.la tests/modules/model.la tests/modules/unruly.la \
	tests/modules/shapes.la tests/modules/untidy.la tests/support/libsupport.la
if !BENCH
check_LTLIBRARIES += bench/tasks/workloads.la
endif
check_SCRIPTS = tests/run.sh
CLEANFILES += $(check_SCRIPTS)

# Each suite is the one file of its name, linked with these.
LDADD = tests/support/libsupport.la $(COMMON_LIBS) \
	libclient/libwsclient.la $(TESTS_LIBS) $(PNG_LIBS) -lm
AM_CPPFLAGS += \
	-DTOP_BUILDDIR='"$(abs_top_builddir)"' -DTOP_SRCDIR='"$(abs_top_srcdir)"' \
	-DTEST_CC='"$(CC) $(CFLAGS)"' -DTEST_CXX='"$(CXX) $(CFLAGS)"'

tests_daemon_test_sizing_LDADD = daemon/config/libplacement.la $(LDADD)

tests_programs_lambdas_SOURCES = tests/programs/lambdas.cpp
tests_programs_lambdas_CXXFLAGS = $(AM_CXXFLAGS) -std=c++17
tests_programs_lambdas_LDADD = libclient/libwsclient.la

# An ordinary OpenMP program, which is linked against the compiler's own runtime.
tests_wsrun_programs_cases_SOURCES = \
	tests/wsrun/programs/cases.c tests/wsrun/programs/cases.h tests/wsrun/programs/members.c \
	tests/wsrun/programs/tasks.c tests/wsrun/programs/worksharing.c
tests_wsrun_programs_cases_CFLAGS = $(AM_CFLAGS) -fopenmp
tests_wsrun_programs_cases_LDADD = -lm

# The suites are linked against the build tree, with no wrapper script in between.
$(check_PROGRAMS): private AM_LDFLAGS = -no-install

tests_support_libsupport_la_SOURCES = \
	tests/support/busy.c tests/support/busy.h \
	tests/support/daemon.c tests/support/daemon.h \
	tests/support/fixture.c tests/support/fixture.h \
	tests/support/model.c tests/support/model.h \
	tests/support/process.c tests/support/process.h \
	tests/support/raw.c tests/support/raw.h \
	tests/support/small_host.c tests/support/small_host.h \
	tests/support/test.c tests/support/test.h \
	tests/support/trials.c tests/support/trials.h \
	tests/support/visit.c tests/support/visit.h \
	tests/support/wsrun.h

# Without an -rpath, libtool would make no shared object of what is not installed.
tests_modules_callbacks_la_SOURCES = tests/modules/callbacks.c tests/modules/callbacks.h
tests_modules_callbacks_la_LDFLAGS = $(MODULE_FLAGS) -rpath /nowhere
tests_modules_model_la_SOURCES = tests/modules/model.c tests/modules/model.h
tests_modules_model_la_LDFLAGS = $(MODULE_FLAGS) -rpath /nowhere
tests_modules_shapes_la_SOURCES = tests/modules/shapes.c tests/modules/shapes.h
tests_modules_shapes_la_LDFLAGS = $(MODULE_FLAGS) -rpath /nowhere
tests_modules_unruly_la_SOURCES = tests/modules/unruly.c tests/modules/unruly.h
tests_modules_unruly_la_LIBADD = -lm
tests_modules_unruly_la_LDFLAGS = $(MODULE_FLAGS) -rpath /nowhere
tests_modules_untidy_la_SOURCES = tests/modules/untidy.cpp tests/modules/untidy.h
tests_modules_untidy_la_LDFLAGS = $(MODULE_FLAGS) -rpath /nowhere

tests/run.sh: tests/run.sh.in Makefile
	$(AM_V_GEN)$(MKDIR_P) tests && $(SED) 's|@SUITES[@]|$(SUITES:tests/%=%)|' $< >$@ && chmod +x $@

.PHONY: check-programs
check-programs: all
	$(MAKE) $(AM_MAKEFLAGS) $(check_LTLIBRARIES) $(check_PROGRAMS) $(check_SCRIPTS)

check-local: $(check_LTLIBRARIES) $(check_PROGRAMS) $(check_SCRIPTS)
	tests/run.sh

installcheck-local:
	$(srcdir)/tests/installcheck.sh '$(prefix)'
endif
