libagent_a_SOURCES += \
	%D%/chat.c %D%/chat.h \
	%D%/complete.c %D%/complete.h \
	%D%/editor.c %D%/editor.h \
	%D%/keys.c %D%/keys.h \
	%D%/markdown.c %D%/markdown.h \
	%D%/rows.c %D%/rows.h \
	%D%/screen.c %D%/screen.h \
	%D%/status.c %D%/status.h \
	%D%/view.c %D%/view.h

dist_man_MANS += man/cordon-conversation.7
