; Follows c.scm.

(class_specifier name: (_) @name body: (_) @body) @definition.class
(namespace_definition name: (_) @name body: (_) @body) @definition.module
(function_definition declarator: (_) @declarator (field_initializer_list) @body)
  @definition.function
(function_definition declarator: (_) @declarator (default_method_clause)) @definition.prototype
(function_definition declarator: (_) @declarator (delete_method_clause)) @definition.prototype
(declaration declarator: (reference_declarator (function_declarator)) @declarator)
  @definition.prototype
(declaration declarator: (operator_cast "operator" @name)) @definition.prototype
(field_declaration
  (storage_class_specifier)
  (type_qualifier ["const" "constexpr"])
  declarator: (field_identifier) @name) @definition.constant
(lambda_expression body: (_) @local)
(alias_declaration name: (_) @name) @definition.type
(concept_definition name: (_) @name) @definition.type
(field_declaration declarator: (function_declarator) @declarator) @definition.prototype
(field_declaration
  declarator: [(pointer_declarator [(function_declarator) (pointer_declarator (function_declarator))])
               (reference_declarator (function_declarator))] @declarator)
  @definition.prototype

(qualified_identifier name: (identifier) @reference)
(template_function name: (identifier) @reference)
(namespace_identifier) @reference
