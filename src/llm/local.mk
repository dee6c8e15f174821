libcordon_a_SOURCES += \
	src/agent/llm/formats/anthropic.c \
	src/llm/arguments.c src/llm/arguments.h \
	src/llm/attempt.c src/llm/attempt.h \
	src/llm/chat.c src/llm/chat.h \
	src/llm/client.c src/llm/client.h \
	src/llm/describe.c src/llm/describe.h \
	src/llm/endpoint.c src/llm/endpoint.h \
	src/llm/failure.c src/llm/failure.h \
	src/agent/llm/formats/gemini.c \
	src/llm/http.c src/llm/http.h \
	src/llm/models.c src/llm/models.h \
	src/agent/llm/formats/ollama.c \
	src/agent/llm/formats/openai.c \
	src/llm/printed.c src/llm/printed.h \
	src/llm/probe.c src/llm/probe.h \
	src/llm/provider.c src/llm/provider.h \
	src/llm/python.c src/llm/python.h \
	src/agent/llm/formats/responses.c \
	src/llm/send.c \
	src/llm/stream.c src/llm/stream.h \
	src/llm/tokens.c \
	src/llm/turn.c src/llm/turn.h \
	src/agent/llm/formats/wire.c \
	src/llm/format.h src/llm/llm.h

nobase_dist_pkgdata_DATA += data/models.json data/printed-calls.txt

# Beside the other programs, so that it finds the data files as they do.
noinst_PROGRAMS += llm-driver
llm_driver_SOURCES = tests/programs/llm_driver.c
llm_driver_LDADD = libcordon.a $(CJSON_LIBS) $(CURL_LIBS)

dist_doc_DATA += docs/providers.md
EXTRA_DIST += bootstrap build-aux/run-demo demo/dates.py demo/test_dates.py

# Needs a real model: see docs/providers.md.
.PHONY: quixbugs
quixbugs: all
	$(srcdir)/bench/quixbugs.py '$(QUIXBUGS)' --cordon ./cordon $(QUIXBUGS_FLAGS)
