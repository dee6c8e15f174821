libreview_a_SOURCES += \
	%D%/apply.c %D%/apply.h \
	%D%/attributes.c %D%/attributes.h \
	%D%/journal.c %D%/journal.h \
	%D%/record.c %D%/record.h \
	%D%/stage.c \
	%D%/swap.c \
	%D%/undo.c \
	%D%/work.c %D%/work.h
