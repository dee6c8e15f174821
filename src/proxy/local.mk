libproxy_a_SOURCES += \
	%D%/address.c %D%/address.h \
	%D%/allowlist.c %D%/allowlist.h \
	%D%/config.c %D%/config.h \
	%D%/confine.c %D%/confine.h \
	%D%/dial.c %D%/dial.h \
	%D%/dns.c %D%/dns.h \
	%D%/http.c %D%/http.h \
	%D%/indexes.c %D%/indexes.h \
	%D%/inside.c %D%/inside.h \
	%D%/log.c %D%/log.h \
	%D%/proxy.c %D%/proxy.h \
	%D%/pump.c %D%/pump.h \
	%D%/reader.h \
	%D%/relay.c %D%/relay.h \
	%D%/requests.c %D%/requests.h \
	%D%/resolver.c %D%/resolver.h \
	%D%/rewrite.c %D%/rewrite.h \
	%D%/server.c %D%/server.h \
	%D%/stream.c %D%/stream.h \
	%D%/tls_hello.c %D%/tls_hello.h \
	%D%/upstream.c %D%/upstream.h

cordon_net_LDADD += $(SECCOMP_LIBS)
nobase_dist_pkgdata_DATA += data/relay.json
UNIT_TESTS += tests/proxy/unit_confine tests/proxy/unit_rules tests/proxy/unit_wire
