lib_LTLIBRARIES = libclient/libwsclient.la
libclient_libwsclient_la_SOURCES = \
	libclient/attach.c libclient/attach.h \
	libclient/batch.c libclient/batch.h \
	libclient/bind.c \
	libclient/buffers.c \
	libclient/call.c libclient/call.h \
	libclient/caller.c libclient/caller.h \
	libclient/cancellation.h \
	libclient/connect.c \
	libclient/copy.c libclient/copy.h \
	libclient/extents.c libclient/extents.h \
	libclient/foreach.c \
	libclient/forecast.h \
	libclient/future.c libclient/future.h \
	libclient/handle.c libclient/handle.h \
	libclient/heap.c libclient/heap.h \
	libclient/heirs.c libclient/heirs.h \
	libclient/inline.c libclient/inline.h \
	libclient/inquiry.c libclient/inquiry.h \
	libclient/link.c libclient/link.h \
	libclient/local_code.c libclient/local_code.h \
	libclient/notices.c libclient/notices.h \
	libclient/oom_score.c libclient/oom_score.h \
	libclient/outbox.c libclient/outbox.h \
	libclient/parallel_for.c \
	libclient/prepare.c \
	libclient/registration.c libclient/registration.h \
	libclient/resolve.c libclient/resolve.h \
	libclient/ring.c libclient/ring.h \
	libclient/serial.c libclient/serial.h \
	libclient/session.c libclient/session.h \
	libclient/stream.c libclient/stream.h \
	libclient/stream_io.h \
	libclient/submit.c libclient/submit.h \
	libclient/wait.c \
	libclient/window.c libclient/window.h
libclient_libwsclient_la_LIBADD = proto/libproto.la
libclient_libwsclient_la_LDFLAGS = -version-info 1:0:0 -no-undefined \
	-Wl,--version-script=$(srcdir)/libclient/libwsclient.map
EXTRA_libclient_libwsclient_la_DEPENDENCIES = libclient/libwsclient.map
EXTRA_DIST += libclient/libwsclient.map

wsinclude_HEADERS += libclient/include/ws/client.h

pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = libclient/wsclient.pc
TEMPLATES += $(pkgconfig_DATA)
