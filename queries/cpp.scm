; Follows c.scm.

(class_specifier name: (_) @name body: (_) @body) @definition.class
(namespace_definition name: (_) @name body: (_) @body) @definition.module
(function_definition declarator: (_) @declarator (field_initializer_list) @body)
  @definition.function
(alias_declaration name: (_) @name) @definition.type
(concept_definition name: (_) @name) @definition.type
(field_declaration declarator: (function_declarator) @declarator) @definition.prototype
(field_declaration
  declarator: [(pointer_declarator (function_declarator))
               (reference_declarator (function_declarator))] @declarator)
  @definition.prototype

(qualified_identifier name: (identifier) @reference)
(template_function name: (identifier) @reference)
(namespace_identifier) @reference
