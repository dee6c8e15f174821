libtool_a_SOURCES += %D%/detach.c %D%/detach.h
