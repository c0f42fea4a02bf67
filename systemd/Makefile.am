userunitdir = $(prefix)/lib/systemd/user

dist_systemunit_DATA = systemd/system/wsd.socket
dist_userunit_DATA = systemd/user/wsd.socket
systemunit_DATA = systemd/system/wsd.service
userunit_DATA = systemd/user/wsd.service
TEMPLATES += $(systemunit_DATA) $(userunit_DATA)

sysusersdir = $(prefix)/lib/sysusers.d
dist_sysusers_DATA = systemd/sysusers/wsd.conf

# wsd.conf is installed only as a sample, so that installing never replaces an operator's own file.
dist_pkgdata_DATA += systemd/wsd.conf
