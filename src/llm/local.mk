libcordon_a_SOURCES += \
	src/agent/llm/formats/anthropic.c \
	src/agent/llm/arguments.c src/agent/llm/arguments.h \
	src/agent/llm/attempt.c src/agent/llm/attempt.h \
	src/agent/llm/chat.c src/agent/llm/chat.h \
	src/agent/llm/client.c src/agent/llm/client.h \
	src/agent/llm/describe.c src/agent/llm/describe.h \
	src/agent/llm/endpoint.c src/agent/llm/endpoint.h \
	src/agent/llm/failure.c src/agent/llm/failure.h \
	src/agent/llm/formats/gemini.c \
	src/agent/llm/http.c src/agent/llm/http.h \
	src/agent/llm/models.c src/agent/llm/models.h \
	src/agent/llm/formats/ollama.c \
	src/agent/llm/formats/openai.c \
	src/agent/llm/printed.c src/agent/llm/printed.h \
	src/agent/llm/probe.c src/agent/llm/probe.h \
	src/agent/llm/provider.c src/agent/llm/provider.h \
	src/agent/llm/python.c src/agent/llm/python.h \
	src/agent/llm/formats/responses.c \
	src/agent/llm/send.c \
	src/agent/llm/stream.c src/agent/llm/stream.h \
	src/agent/llm/tokens.c \
	src/agent/llm/turn.c src/agent/llm/turn.h \
	src/agent/llm/formats/wire.c \
	src/agent/llm/format.h src/agent/llm/llm.h

nobase_dist_pkgdata_DATA += data/models.json data/printed-calls.txt

# Beside the other programs, so that it finds the data files as they do.
noinst_PROGRAMS += llm-driver
llm_driver_SOURCES = tests/programs/llm_driver.c
llm_driver_LDADD = libcordon.a $(CJSON_LIBS) $(CURL_LIBS)

dist_doc_DATA += docs/providers.md
EXTRA_DIST += bootstrap build-aux/run-demo examples/demo/dates.py examples/demo/test_dates.py

# Needs a real model: see docs/providers.md.
.PHONY: quixbugs
quixbugs: all
	$(srcdir)/bench/quixbugs.py '$(QUIXBUGS)' --cordon ./cordon $(QUIXBUGS_FLAGS)
