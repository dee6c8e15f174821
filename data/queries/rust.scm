(function_item name: (_) @name body: (_) @body) @definition.function
(function_signature_item name: (_) @name) @definition.prototype
(macro_definition name: (_) @name ["{" "(" "["] @body) @definition.function
(struct_item name: (_) @name body: (field_declaration_list) @body) @definition.class
(struct_item name: (_) @name) @definition.class
(enum_item name: (_) @name body: (_) @body) @definition.class
(union_item name: (_) @name body: (_) @body) @definition.class
(trait_item name: (_) @name body: (_) @body) @definition.class
(impl_item type: (_) @name body: (_) @body) @definition.module
(mod_item name: (_) @name body: (_) @body) @definition.module
(type_item name: (_) @name) @definition.type
(associated_type name: (_) @name) @definition.type
(enum_variant name: (_) @name) @definition.member
(const_item name: (_) @name) @definition.constant
(static_item name: (_) @name) @definition.constant

(use_declaration argument: [(identifier) (scoped_identifier) (use_wildcard)] @import)
(use_declaration argument: [(scoped_use_list path: (_) @import) (use_as_clause path: (_) @import)])
(extern_crate_declaration name: (_) @import)
(mod_item name: (_) @import !body)

(call_expression function: (identifier) @reference)
(macro_invocation macro: (identifier) @reference)
(scoped_identifier (identifier) @reference)
(field_expression field: (field_identifier) @reference)
(use_list (identifier) @reference)
(type_identifier) @reference
