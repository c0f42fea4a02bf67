EXTRA_DIST += tests/aarch64 tests/abi tests/debian_sources.sh tests/fuzz tests/installcheck.sh \
	tests/interleavings tests/run.sh.in tests/systemd

if HAVE_TESTS
SUITES = deque scheduler loops bad_jobs futures buffers modules protocol \
	daemon reductions tasks graphs foreach stock debugging autostart wsctl examples \
	shares limits faults reattach processes trust \
	libraries leftovers surroundings guest timeouts give_back system chaos sizing configuration long
check_PROGRAMS = \
	tests/test_deque tests/test_scheduler tests/test_loops tests/test_bad_jobs \
	tests/test_futures tests/test_buffers tests/test_modules tests/test_protocol \
	tests/test_daemon tests/test_autostart tests/test_wsctl tests/test_examples \
	tests/test_reductions tests/test_tasks tests/test_graphs tests/test_foreach \
	tests/test_stock tests/test_debugging tests/test_shares tests/test_limits \
	tests/test_faults tests/test_reattach tests/test_processes tests/test_trust \
	tests/test_chaos tests/test_sizing tests/test_configuration tests/test_long \
	tests/test_libraries tests/test_leftovers tests/test_surroundings tests/test_guest \
	tests/test_timeouts tests/test_give_back tests/test_system
check_LTLIBRARIES = tests/modules/callbacks.la tests/modules/model.la tests/modules/unruly.la \
	tests/modules/untidy.la tests/support/libsupport.la
if !BENCH
check_LTLIBRARIES += bench/tasks/workloads.la
endif
check_SCRIPTS = tests/run.sh
CLEANFILES += $(check_SCRIPTS)

# Each suite is the one file of its name, linked with these.
LDADD = tests/support/libsupport.la daemon/sched/libsched.la proto/libproto.la \
	libclient/libwsclient.la $(TESTS_LIBS) $(PNG_LIBS) -lm
AM_CPPFLAGS += \
	-DTOP_BUILDDIR='"$(abs_top_builddir)"' -DTOP_SRCDIR='"$(abs_top_srcdir)"' \
	-DTEST_CC='"$(CC) $(CFLAGS)"' -DTEST_CXX='"$(CXX) $(CFLAGS)"'

# Linked against the build tree, with no wrapper script in between.
tests_test_deque_LDFLAGS = -no-install
tests_test_scheduler_LDFLAGS = -no-install
tests_test_loops_LDFLAGS = -no-install
tests_test_bad_jobs_LDFLAGS = -no-install
tests_test_futures_LDFLAGS = -no-install
tests_test_buffers_LDFLAGS = -no-install
tests_test_modules_LDFLAGS = -no-install
tests_test_protocol_LDFLAGS = -no-install
tests_test_daemon_LDFLAGS = -no-install
tests_test_autostart_LDFLAGS = -no-install
tests_test_wsctl_LDFLAGS = -no-install
tests_test_examples_LDFLAGS = -no-install
tests_test_reductions_LDFLAGS = -no-install
tests_test_tasks_LDFLAGS = -no-install
tests_test_graphs_LDFLAGS = -no-install
tests_test_foreach_LDFLAGS = -no-install
tests_test_stock_LDFLAGS = -no-install
tests_test_debugging_LDFLAGS = -no-install
tests_test_shares_LDFLAGS = -no-install
tests_test_limits_LDFLAGS = -no-install
tests_test_faults_LDFLAGS = -no-install
tests_test_reattach_LDFLAGS = -no-install
tests_test_processes_LDFLAGS = -no-install
tests_test_trust_LDFLAGS = -no-install
tests_test_chaos_LDFLAGS = -no-install
tests_test_sizing_LDFLAGS = -no-install
tests_test_configuration_LDFLAGS = -no-install
tests_test_long_LDFLAGS = -no-install
tests_test_libraries_LDFLAGS = -no-install
tests_test_leftovers_LDFLAGS = -no-install
tests_test_surroundings_LDFLAGS = -no-install
tests_test_guest_LDFLAGS = -no-install
tests_test_timeouts_LDFLAGS = -no-install
tests_test_give_back_LDFLAGS = -no-install
tests_test_system_LDFLAGS = -no-install
tests_test_sizing_LDADD = daemon/control/libplan.la $(LDADD)

tests_support_libsupport_la_SOURCES = \
	tests/support/daemon.c tests/support/daemon.h \
	tests/support/fixture.c tests/support/fixture.h \
	tests/support/model.c tests/support/model.h \
	tests/support/process.c tests/support/process.h \
	tests/support/raw.c tests/support/raw.h \
	tests/support/test.c tests/support/test.h \
	tests/support/trials.c tests/support/trials.h \
	tests/support/visit.c tests/support/visit.h

# Without an -rpath, libtool would make no shared object of what is not installed.
tests_modules_callbacks_la_SOURCES = tests/modules/callbacks.c tests/modules/callbacks.h
tests_modules_callbacks_la_LDFLAGS = $(MODULE_FLAGS) -rpath /nowhere
tests_modules_model_la_SOURCES = tests/modules/model.c tests/modules/model.h
tests_modules_model_la_LDFLAGS = $(MODULE_FLAGS) -rpath /nowhere
tests_modules_unruly_la_SOURCES = tests/modules/unruly.c tests/modules/unruly.h
tests_modules_unruly_la_LIBADD = -lm
tests_modules_unruly_la_LDFLAGS = $(MODULE_FLAGS) -rpath /nowhere
tests_modules_untidy_la_SOURCES = tests/modules/untidy.cpp tests/modules/untidy.h
tests_modules_untidy_la_LDFLAGS = $(MODULE_FLAGS) -rpath /nowhere

tests/run.sh: tests/run.sh.in Makefile
	$(AM_V_GEN)$(MKDIR_P) tests && $(SED) 's|@SUITES[@]|$(SUITES)|' $< >$@ && chmod +x $@

.PHONY: check-programs
check-programs: all
	$(MAKE) $(AM_MAKEFLAGS) $(check_LTLIBRARIES) $(check_PROGRAMS) $(check_SCRIPTS)

check-local: $(check_LTLIBRARIES) $(check_PROGRAMS) $(check_SCRIPTS)
	tests/run.sh

installcheck-local:
	$(srcdir)/tests/installcheck.sh '$(prefix)'
endif
