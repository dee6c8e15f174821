libcommon_a_SOURCES += %D%/digest.c %D%/digest.h
