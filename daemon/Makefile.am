# A library, so that tests can give it any machine.
noinst_LTLIBRARIES += daemon/config/libplacement.la
daemon_config_libplacement_la_SOURCES = daemon/config/placement.c daemon/config/placement.h
daemon_config_libplacement_la_LIBADD = $(HWLOC_LIBS)

# libsupc++ is the part of libstdc++ that can demangle the names in a backtrace.
bin_PROGRAMS += daemon/wsd
daemon_wsd_LDADD = daemon/config/libplacement.la $(COMMON_LIBS) \
	$(URING_LIBS) $(SYSTEMD_LIBS) $(INIH_LIBS) -lsupc++
daemon_wsd_SOURCES = \
	daemon/main.c \
	daemon/server.c daemon/server.h \
	daemon/accounts/account.c daemon/accounts/account.h \
	daemon/accounts/flow.h \
	daemon/accounts/incidents.c daemon/accounts/incidents.h \
	daemon/accounts/job_record.c daemon/accounts/job_record.h \
	daemon/accounts/mappings.c daemon/accounts/mappings.h \
	daemon/accounts/quota.c daemon/accounts/quota.h \
	daemon/accounts/resource.h \
	daemon/clients/client.c daemon/clients/client.h \
	daemon/clients/controls.c daemon/clients/controls.h \
	daemon/clients/drain.c daemon/clients/drain.h \
	daemon/clients/peer.c daemon/clients/peer.h \
	daemon/clients/rules.c daemon/clients/rules.h \
	daemon/clients/totals.c daemon/clients/totals.h \
	daemon/clients/unloading.c daemon/clients/unloading.h \
	daemon/config/configuration.c daemon/config/configuration.h \
	daemon/config/settings.c daemon/config/settings.h \
	daemon/config/sizing.c daemon/config/sizing.h \
	daemon/faults/backtrace.c daemon/faults/backtrace.h \
	daemon/faults/fault.c daemon/faults/fault.h \
	daemon/faults/library_calls.c daemon/faults/library_calls.h \
	daemon/faults/lock_waiters.c daemon/faults/lock_waiters.h \
	daemon/faults/module_env.c daemon/faults/module_env.h \
	daemon/jobs/admission.c daemon/jobs/admission.h \
	daemon/jobs/cancel.c daemon/jobs/cancel.h \
	daemon/jobs/completion.c daemon/jobs/completion.h \
	daemon/jobs/deferral.h \
	daemon/jobs/names.c daemon/jobs/names.h \
	daemon/jobs/pool_job.h \
	daemon/jobs/ring.c daemon/jobs/ring.h \
	daemon/jobs/streams.c daemon/jobs/streams.h \
	daemon/lifecycle/carryover.h \
	daemon/lifecycle/context.h \
	daemon/lifecycle/detach.c daemon/lifecycle/detach.h \
	daemon/lifecycle/listener.c daemon/lifecycle/listener.h \
	daemon/lifecycle/reexec.c daemon/lifecycle/reexec.h \
	daemon/lifecycle/reexec_policy.c daemon/lifecycle/reexec_policy.h \
	daemon/lifecycle/reload.c daemon/lifecycle/reload.h \
	daemon/lifecycle/supervisor.c daemon/lifecycle/supervisor.h \
	daemon/loop/background_task.c daemon/loop/background_task.h \
	daemon/loop/control_loop.h \
	daemon/loop/events.c daemon/loop/events.h \
	daemon/loop/log.c daemon/loop/log.h \
	daemon/loop/mailbox.c daemon/loop/mailbox.h \
	daemon/loop/poller.h \
	daemon/loop/poller_epoll.c \
	daemon/loop/poller_uring.c \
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
	daemon/monitor/faulted_jobs.c daemon/monitor/faulted_jobs.h \
	daemon/monitor/monitor.c daemon/monitor/monitor.h \
	daemon/monitor/reclaim.c daemon/monitor/reclaim.h \
	daemon/monitor/tracing.c daemon/monitor/tracing.h \
	daemon/monitor/yield_request.c daemon/monitor/yield_request.h \
	daemon/pool/load_sample.c daemon/pool/load_sample.h \
	daemon/pool/pool.c daemon/pool/pool.h \
	daemon/pool/pool_status.c daemon/pool/pool_status.h \
	daemon/pool/trace.c daemon/pool/trace.h \
	daemon/requests/dispatch.c daemon/requests/dispatch.h \
	daemon/requests/handlers.h \
	daemon/requests/load_module.c \
	daemon/requests/metrics.c \
	daemon/requests/set_controls.c \
	daemon/requests/status.c \
	daemon/requests/submit.c \
	daemon/requests/trace.c \
	daemon/requests/unload_module.c \
	daemon/share/shares.c daemon/share/shares.h \
	daemon/share/watch.c daemon/share/watch.h \
	daemon/workers/dispatch.c daemon/workers/dispatch.h \
	daemon/workers/lending.c daemon/workers/lending.h \
	daemon/workers/meter.c daemon/workers/meter.h \
	daemon/workers/pool_host.c daemon/workers/pool_host.h \
	daemon/workers/seat_limit.c daemon/workers/seat_limit.h \
	daemon/workers/waiting.c daemon/workers/waiting.h \
	daemon/workers/worker_state.c daemon/workers/worker_state.h
