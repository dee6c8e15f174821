; Follows javascript.scm, with the nodes that TypeScript's grammar names differently.

(field_definition
  property: (_) @name
  value: (arrow_function body: (_) @body)) @definition.function
(field_definition property: (_) @name) @definition.variable

(class_heritage (identifier) @reference)
(jsx_opening_element name: (identifier) @reference)
(jsx_self_closing_element name: (identifier) @reference)
