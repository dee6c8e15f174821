(class_declaration name: (_) @name body: (_) @body) @definition.class
(interface_declaration name: (_) @name body: (_) @body) @definition.class
(enum_declaration name: (_) @name body: (_) @body) @definition.class
(record_declaration name: (_) @name body: (_) @body) @definition.class
(annotation_type_declaration name: (_) @name body: (_) @body) @definition.class
(method_declaration name: (_) @name body: (_) @body) @definition.function
(method_declaration name: (_) @name) @definition.prototype
(constructor_declaration name: (_) @name body: (_) @body) @definition.function
(enum_constant name: (_) @name) @definition.member
(field_declaration declarator: (variable_declarator name: (_) @name)) @definition.variable
(constant_declaration declarator: (variable_declarator name: (_) @name)) @definition.constant
(annotation_type_element_declaration name: (_) @name) @definition.prototype
(object_creation_expression (class_body) @local)
(enum_constant body: (_) @local)
(static_initializer) @local

(import_declaration (scoped_identifier) @import)

(method_invocation name: (_) @reference)
(method_invocation object: (identifier) @reference)
(field_access (identifier) @reference)
(marker_annotation name: (identifier) @reference)
(annotation name: (identifier) @reference)
(type_identifier) @reference
