include src/tool/detach/local.mk
include src/tool/files/local.mk
include src/tool/index/local.mk
include src/tool/lsp/local.mk
include src/tool/mcp/local.mk
include src/tool/report/local.mk
include src/tool/services/local.mk
