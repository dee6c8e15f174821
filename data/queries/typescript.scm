; Follows javascript.scm.

(abstract_class_declaration name: (_) @name body: (_) @body) @definition.class
(interface_declaration name: (_) @name body: (_) @body) @definition.class
(enum_declaration name: (_) @name body: (_) @body) @definition.class
(internal_module name: (_) @name body: (_) @body) @definition.module
(module name: (_) @name body: (_) @body) @definition.module
(enum_body [(property_identifier) @name @definition.member
            (enum_assignment name: (_) @name) @definition.member])
(ambient_declaration
  (lexical_declaration (variable_declarator name: (identifier) @name) @definition.constant))
(public_field_definition name: (_) @name) @definition.variable
(type_alias_declaration name: (_) @name) @definition.type
(function_signature name: (_) @name) @definition.prototype
(method_signature name: (_) @name) @definition.prototype
(abstract_method_signature name: (_) @name) @definition.prototype
(public_field_definition
  name: (_) @name
  value: (arrow_function body: (_) @body)) @definition.function

(import_require_clause source: (_) @import)

(extends_clause value: (identifier) @reference)
(type_identifier) @reference
