libcordon_a_SOURCES += \
	src/common/netrules/rule.c src/common/netrules/rule.h \
	src/sandbox/network.c src/sandbox/network.h \
	src/common/netrules/protocol.c src/common/netrules/protocol.h \
	src/policy/network_keys.c src/policy/network_keys.h \
	src/sandbox/guest.c src/sandbox/guest.h \
	src/sandbox/guest_scrub.c src/sandbox/guest_scrub.h \
	src/sandbox/guest_seed.c src/sandbox/guest_seed.h \
	src/sandbox/mirror.c src/sandbox/mirror.h \
	src/sandbox/network_draft.c src/sandbox/network_draft.h \
	src/sandbox/settings.c src/sandbox/settings.h \
	src/sandbox/mirror_cargo.c src/sandbox/mirror_go.c \
	src/sandbox/mirror_npm.c src/sandbox/mirror_pip.c \
	src/sandbox/network_relays.c src/sandbox/network_trust.c \
	src/common/netrules/url.c src/common/netrules/url.h \
	src/net/address.c src/net/address.h \
	src/net/allowlist.c src/net/allowlist.h \
	src/net/dial.c src/net/dial.h \
	src/net/dns.c src/net/dns.h \
	src/net/http.c src/net/http.h \
	src/net/indexes.c src/net/indexes.h \
	src/net/inside.c src/net/inside.h \
	src/net/journal.c src/net/journal.h \
	src/net/orders.c src/net/orders.h \
	src/net/proxy.c src/net/proxy.h \
	src/net/pump.c src/net/pump.h \
	src/net/relay.c src/net/relay.h \
	src/net/resolver.c src/net/resolver.h \
	src/net/rewrite.c src/net/rewrite.h \
	src/net/server.c src/net/server.h \
	src/net/stream.c src/net/stream.h \
	src/net/thread.c src/net/thread.h \
	src/net/tls_hello.c src/net/tls_hello.h \
	src/net/upstream.c src/net/upstream.h \
	src/net/reader.h

cordon_SOURCES += src/cli/log_network.c src/cli/log_network.h

pkglibexec_PROGRAMS += cordon-net
cordon_net_SOURCES = src/net/main.c
cordon_net_LDADD = libcordon.a $(CURL_LIBS) $(CJSON_LIBS)

nobase_dist_pkgdata_DATA += \
	policy/aider.json policy/claude.json policy/codex.json policy/guest.json \
	policy/openclaude.json policy/opencode.json

UNIT_TESTS += tests/unit/net_rules tests/unit/net_wire

dist_doc_DATA += docs/guests.md docs/network.md
