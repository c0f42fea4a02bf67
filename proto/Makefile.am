proto_libproto_la_SOURCES = \
	proto/module/entries.c proto/module/entries.h \
	proto/module/job_spec.c proto/module/job_spec.h \
	proto/shm/layout.h \
	proto/shm/loan.h \
	proto/shm/records.h \
	proto/shm/span.h \
	proto/wire/dial.c proto/wire/dial.h \
	proto/wire/paths.c proto/wire/paths.h \
	proto/wire/wire.c proto/wire/wire.h
nodist_proto_libproto_la_SOURCES = proto/wsd.pb-c.c proto/wsd.pb-c.h
proto_libproto_la_LIBADD = $(PROTOBUF_C_LIBS)

wsinclude_HEADERS += proto/include/ws/module.h proto/include/ws/shapes.h
dist_pkgdata_DATA = proto/wsd.proto

BUILT_SOURCES = proto/wsd.pb-c.c proto/wsd.pb-c.h
CLEANFILES += $(BUILT_SOURCES)

proto/wsd.pb-c.c: proto/wsd.proto
	$(AM_V_GEN)$(MKDIR_P) proto && $(PROTOC_C) -I$(srcdir)/proto --c_out=proto wsd.proto
proto/wsd.pb-c.h: proto/wsd.pb-c.c
