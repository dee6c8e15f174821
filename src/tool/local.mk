include src/tool/detach/local.mk
include src/tool/files/local.mk
include src/tool/index/local.mk
include src/tool/lsp/local.mk
include src/tool/mcp/local.mk
include src/tool/report/local.mk
include src/tool/services/local.mk

# In an image, its libraries lie beside it. Unlike a RUNPATH, an RPATH outranks the image's
# LD_LIBRARY_PATH.
cordon_tool_LDFLAGS = $(AM_LDFLAGS) -Wl,--disable-new-dtags,-rpath,'$$ORIGIN'
