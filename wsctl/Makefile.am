bin_PROGRAMS += wsctl/wsctl
wsctl_wsctl_SOURCES = wsctl/main.c wsctl/status.c wsctl/status.h
wsctl_wsctl_LDADD = proto/libproto.la $(JANSSON_LIBS)
