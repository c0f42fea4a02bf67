noinst_LTLIBRARIES += proto/libproto.la
proto_libproto_la_SOURCES = \
	proto/bundle.c proto/bundle.h \
	proto/cgroup.c proto/cgroup.h \
	proto/child.c proto/child.h \
	proto/dependencies.c proto/dependencies.h \
	proto/descriptor.c proto/descriptor.h \
	proto/dial.c proto/dial.h \
	proto/error.c proto/error.h \
	proto/fp_mode.h \
	proto/frame.c proto/frame.h \
	proto/futex.h \
	proto/image.c proto/image.h \
	proto/job_spec.c proto/job_spec.h \
	proto/lane.h \
	proto/layout.h \
	proto/library_search.c proto/library_search.h \
	proto/library_sources.c proto/library_sources.h \
	proto/list.h \
	proto/loader.c proto/loader.h \
	proto/memfd.c proto/memfd.h \
	proto/module.c proto/module.h \
	proto/oom.c proto/oom.h \
	proto/paths.c proto/paths.h \
	proto/plugin.c proto/plugin.h \
	proto/records.h \
	proto/relink.c proto/relink.h \
	proto/shared_library.c proto/shared_library.h \
	proto/span.h \
	proto/table.c proto/table.h \
	proto/text.c proto/text.h \
	proto/traits.c proto/traits.h \
	proto/util.h \
	proto/wire.c proto/wire.h \
	proto/work.c proto/work.h
nodist_proto_libproto_la_SOURCES = proto/wsd.pb-c.c proto/wsd.pb-c.h
proto_libproto_la_LIBADD = $(PROTOBUF_C_LIBS)

wsinclude_HEADERS += proto/include/ws/module.h
dist_pkgdata_DATA = proto/wsd.proto

BUILT_SOURCES = proto/wsd.pb-c.c proto/wsd.pb-c.h
CLEANFILES += $(BUILT_SOURCES)

proto/wsd.pb-c.c: proto/wsd.proto
	$(AM_V_GEN)$(MKDIR_P) proto && $(PROTOC_C) -I$(srcdir)/proto --c_out=proto wsd.proto
proto/wsd.pb-c.h: proto/wsd.pb-c.c
