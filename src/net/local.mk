libcordon_a_SOURCES += \
	src/common/netrules/rule.c src/common/netrules/rule.h \
	src/host/egress/network.c src/host/egress/network.h \
	src/common/netrules/protocol.c src/common/netrules/protocol.h \
	src/host/policy/network_keys.c src/host/policy/network_keys.h \
	src/host/egress/guests/guest.c src/host/egress/guests/guest.h \
	src/host/secrets/guest_scrub.c src/host/secrets/guest_scrub.h \
	src/host/egress/guests/seed.c src/host/egress/guests/seed.h \
	src/host/egress/mirrors/mirror.c src/host/egress/mirrors/mirror.h \
	src/host/egress/config/builder.c src/host/egress/config/builder.h \
	src/host/secrets/settings.c src/host/secrets/settings.h \
	src/host/egress/mirrors/cargo.c src/host/egress/mirrors/go.c \
	src/host/egress/mirrors/npm.c src/host/egress/mirrors/pip.c \
	src/host/egress/config/relays.c src/host/egress/config/trust.c \
	src/common/netrules/url.c src/common/netrules/url.h \
	src/proxy/address.c src/proxy/address.h \
	src/proxy/allowlist.c src/proxy/allowlist.h \
	src/proxy/dial.c src/proxy/dial.h \
	src/proxy/dns.c src/proxy/dns.h \
	src/proxy/http.c src/proxy/http.h \
	src/proxy/indexes.c src/proxy/indexes.h \
	src/proxy/inside.c src/proxy/inside.h \
	src/proxy/log.c src/proxy/log.h \
	src/proxy/config.c src/proxy/config.h \
	src/proxy/proxy.c src/proxy/proxy.h \
	src/proxy/pump.c src/proxy/pump.h \
	src/proxy/relay.c src/proxy/relay.h \
	src/proxy/resolver.c src/proxy/resolver.h \
	src/proxy/rewrite.c src/proxy/rewrite.h \
	src/proxy/server.c src/proxy/server.h \
	src/proxy/stream.c src/proxy/stream.h \
	src/proxy/thread.c src/proxy/thread.h \
	src/proxy/tls_hello.c src/proxy/tls_hello.h \
	src/proxy/upstream.c src/proxy/upstream.h \
	src/proxy/reader.h

cordon_SOURCES += src/cli/log_network.c src/cli/log_network.h

pkglibexec_PROGRAMS += cordon-net
cordon_net_SOURCES = src/proxy/main.c
cordon_net_LDADD = libcordon.a $(CURL_LIBS) $(CJSON_LIBS)

nobase_dist_pkgdata_DATA += \
	policy/aider.json policy/claude.json policy/codex.json policy/guest.json \
	policy/openclaude.json policy/opencode.json

UNIT_TESTS += tests/unit/net_rules tests/unit/net_wire

dist_doc_DATA += docs/guests.md docs/network.md
