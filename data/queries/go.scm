(function_declaration name: (_) @name body: (_) @body) @definition.function
(function_declaration name: (_) @name !body) @definition.prototype
(method_declaration name: (_) @name body: (_) @body) @definition.function
(type_spec name: (_) @name type: (struct_type (field_declaration_list) @body)) @definition.class
(type_spec name: (_) @name type: (interface_type "{" @body)) @definition.class
(type_spec name: (_) @name) @definition.type
(type_alias name: (_) @name) @definition.type
(method_elem name: (_) @name) @definition.prototype
(const_spec (identifier) @name) @definition.constant
(var_spec name: (identifier) @name) @definition.variable
(func_literal body: (_) @local)

(import_spec path: (_) @import)

(call_expression function: (identifier) @reference)
(argument_list (identifier) @reference)
(selector_expression field: (_) @reference)
(type_identifier) @reference
