lib_LTLIBRARIES = libclient/libwsclient.la
libclient_libwsclient_la_SOURCES = \
	libclient/batch.c libclient/batch.h \
	libclient/buddy.c libclient/buddy.h \
	libclient/buffers.c \
	libclient/call.c libclient/call.h \
	libclient/connect.c \
	libclient/forecast.h \
	libclient/future.c libclient/future.h \
	libclient/handle.c libclient/handle.h \
	libclient/heap.c libclient/heap.h \
	libclient/link.c libclient/link.h \
	libclient/parallel_for.c \
	libclient/resolve.c libclient/resolve.h \
	libclient/ring.c libclient/ring.h \
	libclient/submit.c
libclient_libwsclient_la_LIBADD = proto/libproto.la
libclient_libwsclient_la_LDFLAGS = -version-info 1:0:0 -no-undefined \
	-Wl,--version-script=$(srcdir)/libclient/libwsclient.map
EXTRA_libclient_libwsclient_la_DEPENDENCIES = libclient/libwsclient.map
EXTRA_DIST += libclient/libwsclient.map

wsinclude_HEADERS += libclient/include/ws/client.h

pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = libclient/wsclient.pc
TEMPLATES += $(pkgconfig_DATA)
