libcordon_a_SOURCES += \
	src/host/options/cli.c src/host/options/cli.h \
	src/host/options/open_box.c src/host/options/open_box.h \
	src/host/options/print.c src/host/options/print.h

cordon_SOURCES += \
	src/cli/main.c \
	src/cli/discard.c \
	src/cli/fork.c \
	src/cli/gc.c \
	src/cli/list.c \
	src/cli/log.c \
	src/cli/rollback.c \
	src/cli/snapshot.c

dist_man_MANS += \
	man/cordon.1 \
	man/cordon-batch.1 \
	man/cordon-discard.1 \
	man/cordon-fork.1 \
	man/cordon-gc.1 \
	man/cordon-list.1 \
	man/cordon-log.1 \
	man/cordon-mcp.1 \
	man/cordon-rollback.1 \
	man/cordon-snapshot.1

nobase_dist_doc_DATA = examples/batch.sbatch
dist_doc_DATA += docs/architecture.md docs/format.md

bashcompletiondir = $(datadir)/bash-completion/completions
zshcompletiondir = $(datadir)/zsh/site-functions
fishcompletiondir = $(datadir)/fish/vendor_completions.d
dist_bashcompletion_DATA = data/completions/bash/cordon
dist_zshcompletion_DATA = data/completions/zsh/_cordon
dist_fishcompletion_DATA = data/completions/fish/cordon.fish
