libcordon_a_SOURCES += \
	src/review/apply/apply.c src/review/apply/apply.h \
	src/review/apply/attributes.c src/review/apply/attributes.h \
	src/review/show/binary.c src/review/show/binary.h \
	src/review/commits/branch.c src/review/commits/branch.h \
	src/review/commits/branch_tree.c src/review/commits/branch_tree.h \
	src/review/changes/changes.c src/review/changes/changes.h \
	src/review/show/colour.h \
	src/review/commits/commits.c src/review/commits/commits.h \
	src/review/commits/move.c \
	src/review/commits/plan.c \
	src/review/changes/digest.c src/review/changes/digest.h \
	src/review/changes/git.c src/review/changes/git.h \
	src/review/changes/held.c src/review/changes/held.h \
	src/review/commits/host_git.c src/review/commits/host_git.h \
	src/review/changes/ignored.c src/review/changes/ignored.h \
	src/review/apply/journal.c src/review/apply/journal.h \
	src/review/changes/lines.c src/review/changes/lines.h \
	src/review/changes/merge.c src/review/changes/merge.h \
	src/review/show/pager.c src/review/show/pager.h \
	src/review/changes/pairs.c src/review/changes/pairs.h \
	src/review/show/patch.c src/review/show/patch.h \
	src/review/apply/record.c src/review/apply/record.h \
	src/review/changes/select.c \
	src/review/apply/stage.c \
	src/review/show/summary.c src/review/show/summary.h \
	src/review/changes/scan.c src/review/changes/scan.h \
	src/review/apply/swap.c \
	src/review/apply/uncommitted.c src/review/apply/uncommitted.h \
	src/review/apply/undo.c \
	src/review/changes/version.c src/review/changes/version.h \
	src/review/apply/work.c src/review/apply/work.h

pkglibexec_PROGRAMS += cordon-review
cordon_review_SOURCES = \
	src/review/apply.c \
	src/review/diff.c \
	src/review/main.c \
	src/review/options.c src/review/options.h \
	src/review/status.c
cordon_review_LDADD = $(SANDBOX_LIBS) $(GIT2_LIBS) $(ZLIB_LIBS)

dist_man_MANS += man/cordon-apply.1 man/cordon-diff.1 man/cordon-status.1
dist_doc_DATA += docs/review.md

# `cordon doctor` names it to whoever has cordon without its source.
nobase_dist_pkgdata_SCRIPTS = build-aux/build-grammars
