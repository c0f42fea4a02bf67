# All of the library but its closures. The OpenMP runtime has a copy of this too.
noinst_LTLIBRARIES += libclient/libcore.la
libclient_libcore_la_SOURCES = \
	libclient/borrow/borrowed_host.c libclient/borrow/borrowed_host.h \
	libclient/borrow/borrower.c libclient/borrow/borrower.h \
	libclient/borrow/loans.c libclient/borrow/loans.h \
	libclient/borrow/monitor.c libclient/borrow/monitor.h \
	libclient/borrow/run.c libclient/borrow/run.h \
	libclient/borrow/seat_map.c libclient/borrow/seat_map.h \
	libclient/borrow/setup.c libclient/borrow/setup.h \
	libclient/borrow/stand_in.c libclient/borrow/stand_in.h \
	libclient/connect/connect.c libclient/connect/connect.h \
	libclient/connection/connection.c libclient/connection/connection.h \
	libclient/connection/forecast.h \
	libclient/connection/notifications.c libclient/connection/notifications.h \
	libclient/connection/outbox.c libclient/connection/outbox.h \
	libclient/connection/ring.c libclient/connection/ring.h \
	libclient/connection/session.c libclient/connection/session.h \
	libclient/handle/atfork.c libclient/handle/atfork.h \
	libclient/handle/attach.c libclient/handle/attach.h \
	libclient/handle/borrowing.c libclient/handle/borrowing.h \
	libclient/handle/buffers.c \
	libclient/handle/call.c libclient/handle/call.h \
	libclient/handle/callback.h \
	libclient/handle/cancellation.h \
	libclient/handle/future.c libclient/handle/future.h \
	libclient/handle/handle.c libclient/handle/handle.h \
	libclient/handle/held_job.h \
	libclient/handle/registration.c libclient/handle/registration.h \
	libclient/handle/resolve.c libclient/handle/resolve.h \
	libclient/handle/unload.c \
	libclient/jobs/bind.c libclient/jobs/bind.h \
	libclient/jobs/caller.c libclient/jobs/caller.h \
	libclient/jobs/foreach.c \
	libclient/jobs/future_query.c libclient/jobs/future_query.h \
	libclient/jobs/held.c libclient/jobs/held.h \
	libclient/jobs/inline.c libclient/jobs/inline.h \
	libclient/jobs/local_loop.c libclient/jobs/local_loop.h \
	libclient/jobs/parallel_for.c \
	libclient/jobs/prepare.c libclient/jobs/prepare.h \
	libclient/jobs/proxy.c libclient/jobs/proxy.h \
	libclient/jobs/relay.c libclient/jobs/relay.h \
	libclient/jobs/socket_submit.c libclient/jobs/socket_submit.h \
	libclient/jobs/stream.c libclient/jobs/stream.h \
	libclient/jobs/stream_io.h \
	libclient/jobs/submit.c libclient/jobs/submit.h \
	libclient/jobs/wait.c \
	libclient/jobs/window.c libclient/jobs/window.h \
	libclient/local/local_code.c libclient/local/local_code.h \
	libclient/local/serial_job.c libclient/local/serial_job.h \
	libclient/memory/copy.c libclient/memory/copy.h \
	libclient/memory/extents.c libclient/memory/extents.h \
	libclient/memory/backing.c libclient/memory/backing.h \
	libclient/memory/heap.c libclient/memory/heap.h \
	libclient/memory/oom_score.c libclient/memory/oom_score.h

lib_LTLIBRARIES = libclient/libwsclient.la
libclient_libwsclient_la_SOURCES = \
	libclient/closures/closure_job.c libclient/closures/closure_job.h \
	libclient/closures/group.c \
	libclient/closures/invoke.c \
	libclient/closures/loop.c libclient/closures/loop.h \
	libclient/closures/process_client.c libclient/closures/process_client.h \
	libclient/closures/shapes.c
libclient_libwsclient_la_LIBADD = libclient/libcore.la $(COMMON_LIBS)
# The library's threads outlive a dlclose(), so it is never unloaded.
libclient_libwsclient_la_LDFLAGS = -version-info 2:0:1 -no-undefined -Wl,-z,nodelete \
	-Wl,--version-script=$(srcdir)/libclient/libwsclient.map
EXTRA_libclient_libwsclient_la_DEPENDENCIES = libclient/libwsclient.map
EXTRA_DIST += libclient/libwsclient.map

wsinclude_HEADERS += libclient/include/ws/client.h libclient/include/ws/parallel.hpp
wsparallelincludedir = $(wsincludedir)/parallel
wsparallelinclude_HEADERS = \
	libclient/include/ws/parallel/copyable.hpp \
	libclient/include/ws/parallel/future.hpp \
	libclient/include/ws/parallel/loops.hpp \
	libclient/include/ws/parallel/options.hpp \
	libclient/include/ws/parallel/shapes.hpp \
	libclient/include/ws/parallel/sort.hpp \
	libclient/include/ws/parallel/tasks.hpp

pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = libclient/wsclient.pc
cmakedir = $(libdir)/cmake/wsd
cmake_DATA = libclient/cmake/wsd-config.cmake libclient/cmake/wsd-config-version.cmake
TEMPLATES += $(pkgconfig_DATA) $(cmake_DATA)
