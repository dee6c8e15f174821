libagent_a_SOURCES += \
	%D%/call.c %D%/call.h \
	%D%/describe.c %D%/describe.h \
	%D%/printed.c %D%/printed.h \
	%D%/python.c %D%/python.h

nobase_dist_pkgdata_DATA += data/printed-calls.txt
