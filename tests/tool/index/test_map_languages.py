"""Each language gives a skeleton, references and syntax warnings; without a grammar, less."""

import json
import re

import pytest
from support.project import need
from support.tool import TOOL, call, grammars

# A source file, its skeleton, and a file that refers to it without sharing a word with the others.
SAMPLES = {
    "py": (
        '''import os, a.b as c
from .util import x
LIMIT = 10
TABLE = {"a very long value": "is left out"}
state = 1

@decorated
class Shape(Base, metaclass=M):
    # Not the documentation.
    """
    A plane figure. It has more to say.
    """

    async def area(
        self,  # itself
        scale: float = 1.0,
    ) -> float:
        def inner(): pass
        return BODY
''',
        """imports os a.b .util
3 LIMIT = 10
4 TABLE
8 class Shape(Base, metaclass=M) # A plane figure. It has more to say
14  async def area(self, scale: float = 1.0) -> float
""",
        "def use(s): return s.area()\n",
    ),
    "c": (
        """#include <stdio.h>
#define LIMIT 10
#define TWICE(x) (BODY * 2)
typedef struct {
    int x;
} point;
struct shape { int sides; };
/*
 * The size of it.
 */
static const char **area(struct shape *s,
                         int scale)
{
    int LOCAL = BODY;
}
char *name(void);
""",
        """imports stdio.h
2 #define LIMIT 10
3 #define TWICE(x)
6 typedef struct {...} point
7 struct shape
11 static const char **area(struct shape *s, int scale) # The size of it
16 char *name(void)
""",
        "void use(void) { area(0, 1); }\n",
    ),
    "cpp": (
        """#include "base.h"
namespace geo {
/// A plane figure.
template <class T>
class Shape : public Base<T> {
    const T &side(int i) const;
    ~Shape() { BODY; }
};
using Id = int;
}
double geo::Shape::area(int scale) { return BODY; }
""",
        """imports base.h
2 namespace geo
5  class Shape : public Base<T> # A plane figure
6   const T &side(int i) const
7   ~Shape()
9  using Id = int
11 double geo::Shape::area(int scale)
""",
        "void use(S s) { s.area(1); }\n",
    ),
    "js": (
        """import { x } from "./util.js";
const fs = require("fs"), other = load("no");
export const limit = 10;
/** A plane figure. */
export class Shape extends Base {
  async area(scale = 1) { return BODY; }
  click = (event) => { BODY; };
}
const twice = (x) => BODY;
Old.prototype.run = function (a) { BODY; };
""",
        """imports ./util.js fs
3 limit = 10
5 class Shape extends Base # A plane figure
6  async area(scale = 1)
7  click = (event) =>
9 twice = (x) =>
10 Old.prototype.run = function (a)
""",
        "function use(s) { return <b>{s.area()}</b>; }\n",
    ),
    "ts": (
        """import type { X } from "./x";
export interface Sized extends Base { size(): number; }
type Id = string | number;
enum Kind { A }
// A plane figure.
@Component()
export abstract class Shape<T> implements Sized {
  area(scale: number): Promise<T> { return BODY; }
}
""",
        """imports ./x
2 interface Sized extends Base
2  size(): number
3 type Id = string | number
4 enum Kind
7 abstract class Shape<T> implements Sized # A plane figure
8  area(scale: number): Promise<T>
""",
        "function use(s: S) { return s.area(1); }\n",
    ),
    "tsx": (
        "export function area(p: Props): Element { return <b>{BODY}</b>; }\n",
        "1 function area(p: Props): Element\n",
        "function use() { return area({}); }\n",
    ),
    "go": (
        """package geo
import (
	"fmt"
)
const Limit = 10
// Shape is a plane figure.
type Shape struct { sides int }
type Sized interface {
	Size() int
}
func (s *Shape) area(scale int) (float64, error) { return BODY }
""",
        """imports fmt
5 Limit = 10
7 Shape struct # Shape is a plane figure
8 Sized interface
9  Size() int
11 func (s *Shape) area(scale int) (float64, error)
""",
        "package geo\nfunc use(s S) { s.area(1) }\n",
    ),
    "rs": (
        """use std::io::{Read, Write};
pub const LIMIT: u32 = 10;
/// A plane figure.
#[derive(Debug)]
pub struct Shape<T> { sides: T }
pub trait Sized: Base { fn size(&self) -> u32; }
impl<T> Sized for Shape<T> {
    pub fn area(&self, scale: u32) -> f64 { BODY }
}
macro_rules! twice { () => { BODY } }
""",
        """imports std::io
2 pub const LIMIT: u32 = 10
5 pub struct Shape<T> # A plane figure
6 pub trait Sized: Base
6  fn size(&self) -> u32
7 impl<T> Sized for Shape<T>
8  pub fn area(&self, scale: u32) -> f64
10 macro_rules! twice
""",
        "fn call(s: S) { s.area(1); }\n",
    ),
    "java": (
        """import java.util.List;
/**
 * A plane figure.
 */
public class Shape extends Base implements Sized {
    static final int LIMIT = 10;
    private int sides;
    Shape(int sides) { BODY(); }
    @Override
    public double area(int scale) throws Bad { return BODY; }
}
""",
        """imports java.util.List
5 public class Shape extends Base implements Sized # A plane figure
6  static final int LIMIT = 10
8  Shape(int sides)
10  public double area(int scale) throws Bad
""",
        "class Use { void use(S s) { s.area(1); } }\n",
    ),
}


# What real code has and a first sample lacks: a source file and its skeleton.
AWKWARD = {
    "py": (
        '''"""The admin pages are automatically generated."""
try:
    FAST = True
except ImportError:
    pass
type Vec[T] = list[T]
class Colour(Enum):
    RED = 1
    label = "x"
    def show(self, mark=" # ", end=" )"):
        ", ".join(LOCAL := 1)
        LOCAL = 2
''',
        """3 FAST = True
6 type Vec[T] = list[T]
7 class Colour(Enum)
8  RED = 1
10  def show(self, mark=" # ", end=" )")
""",
    ),
    "c": (
        """static const int limit = 4;
static int counter;
/** @brief Cuts it up. */
char **split(const char *text);
""",
        "1 static const int limit = 4\n4 char **split(const char *text) # Cuts it up\n",
    ),
    "cpp": (
        """class LIB_EXPORT Widget final : public Base {
  static constexpr int kSize = 4;
  Widget(const Widget&) = delete;
  operator bool() const;
  int size() const LOCKS_EXCLUDED(lock_);
};
/// Adds.
template <typename T,
          typename U>
T add(T a, U b);
const Name& name();
auto twice = [](int x) { const int local = 2; };
""",
        """1 class LIB_EXPORT Widget final : public Base
2  static constexpr int kSize = 4
3  Widget(const Widget&) = delete
4  operator bool() const
5  int size() const
10 T add(T a, U b) # Adds
11 const Name& name()
""",
    ),
    "js": (
        """export default function (x) { function local() {} }
const Button = memo((props) => { const local = () => {}; });
describe("x", () => { const local = () => {}; });
(function () { function inLibrary() {} })();
const lazy = import("./lazy.js");
""",
        """imports ./lazy.js
1 export default function (x)
2 Button = memo((props) =>
4 function inLibrary()
""",
    ),
    "ts": (
        """/** A service. */
@Injectable({
  scope: "a)",
})
class Service {
  static readonly MAX = 3;
  /** Listens. */
  @On("x", [
    "a"])
  on(e: Event): void {}
}
""",
        """5 class Service # A service
6  static readonly MAX = 3
10  on(e: Event): void # Listens
""",
    ),
    "go": (
        """package p
const X, Y = 1, 2
// Sum is in assembly.
//go:noescape
func Sum(a int) int
var handler = func() { const local = 1 }
""",
        "2 X, Y = 1, 2\n5 func Sum(a int) int # Sum is in assembly\n",
    ),
    "rs": (
        """mod sub;
/// A pair.
#[derive(
    Debug,
)]
struct Pair<'a>(&'a str, &'a str);
/// Not the next one's.
#[inline]
fn first() {
    call()
}
fn second() {}
""",
        """imports sub
6 struct Pair<'a>(&'a str, &'a str) # A pair
9 fn first() # Not the next one's
12 fn second()
""",
    ),
    "java": (
        """/** <p>A row. */
@Table(name = "t",
       schema = "s")
public class Row {
  Runnable task = new Runnable() { public void run() {} };
  @SuppressWarnings({"a", "b"}) void save(@Nullable Db db) {}
  @interface Mark {}
}
""",
        "4 public class Row # A row\n6  void save(@Nullable Db db)\n7  @interface Mark\n",
    ),
}


@pytest.mark.parametrize("extension", AWKWARD)
def test_awkward_code(folder, extension):
    source, skeleton = AWKWARD[extension]
    folder.write({f"a.{extension}": source})
    assert call(folder, "repo_map", grammars()) == f"a.{extension}\n{skeleton}"


@pytest.mark.parametrize(
    "file, source, name, lines",
    [
        (
            "a.cc",
            "namespace n {\nclass A { void f(); };\nvoid A::f() {}\nvoid B::f() {}\n}",
            "A::f",
            "23",
        ),
        ("a.cc", "struct A {\nbool operator==(A);\nint operators();\n};", "A::operator==", "2"),
        ("a.js", "class A {\n#hide() {}\n}", "#hide", "2"),
        ("a.ts", "enum Way {\nUp = 1,\nDown }", "Way.Down", "3"),
        ("a.c", "static int counter;", "counter", "1"),
    ],
)
def test_awkward_names_are_found(folder, file, source, name, lines):
    folder.write({file: source})
    answer = call(folder, "find_symbol", grammars(), name=name)
    assert re.findall(rf"^{file}:(\d+)-", answer, re.M) == list(lines)


def skeletons(text):
    """Maps each file of a map to its lines."""
    found = {}
    for line in text.splitlines(keepends=True):
        if " " not in line:
            found[name := line.strip()] = ""
        else:
            found[name] += line
    return found


@pytest.mark.parametrize("extension", SAMPLES)
def test_skeleton_and_references(folder, extension):
    source, skeleton, user = SAMPLES[extension]
    folder.write({f"shape.{extension}": source, f"user.{extension}": user})
    folder.write({f"twin.{extension}": source.replace("area", "perimeter")})
    report = json.loads(folder.host(TOOL, grammars(), "--explain", "map", input="user").stdout)
    assert skeletons(report["map"])[f"shape.{extension}"] == skeleton
    reached = {file["path"]: file["signals"]["graph"] for file in report["files"]}
    assert reached[f"shape.{extension}"] > reached[f"twin.{extension}"]


@pytest.mark.parametrize("extension", SAMPLES)
def test_an_edit_that_breaks_the_syntax_is_reported(folder, extension):
    name = f"shape.{extension}"
    source = SAMPLES[extension][0]
    assert "warning" not in call(folder, "write_file", grammars(), path=name, content=source)
    answer = call(folder, "edit_file", grammars(), path=name, old_str="area(", new_str="area((,")
    assert f"syntax error in {name}" in answer
    assert "area((," in folder.read(name)
    answer = call(folder, "edit_file", grammars(), path=name, old_str="area", new_str="size")
    assert "warning" not in answer


@pytest.mark.parametrize(
    "old, new, words",
    [
        ("    y = 2\n", "      y = 2\n", "line 3: the indentation"),
        ("    y = 2\n", "  y = 2\n", "line 3: the indentation"),
        ("    x = 1\n    y = 2\n", "    # nothing\n", "an indented block must follow"),
        ("def g():", "def g()", "line 5"),
        ("z = 3", "z = (3", "line 6"),
    ],
)
def test_python_warnings_say_where(folder, old, new, words):
    folder.write({"a.py": "def f():\n    x = 1\n    y = 2\n\ndef g():\n    z = 3\n"})
    assert words in call(folder, "edit_file", grammars(), path="a.py", old_str=old, new_str=new)


def test_a_patch_that_breaks_json_is_reported(folder):
    folder.write({"a.json": '{\n"a": 1\n}\n'})
    patch = '--- a/a.json\n+++ b/a.json\n@@\n-"a": 1\n+"a": 1,\n'
    assert "syntax error in a.json" in call(folder, "apply_patch", patch=patch)


def test_without_a_grammar_ctags_gives_definitions(folder):
    need("ctags")
    folder.write({"a.py": SAMPLES["py"][0], "b.rb": "# Greets.\ndef hello(name)\n  1\nend\n"})
    folder.write({".ctags.d/off.ctags": "--languages=-all\n"})
    (folder.scratch / "libtree-sitter-python.so").write_text("damaged")
    found = skeletons(call(folder, "repo_map", f"--grammars={folder.scratch}"))
    assert "14  async def area(self, scale: float = 1.0) -> float\n" in found["a.py"]
    assert "A plane figure" in found["a.py"]
    assert found["b.rb"] == "2 def hello(name) # Greets\n"


def test_with_no_parser_at_all_the_text_ranks(folder):
    folder.write({"a.py": "def area(): pass\n", "b.py": "def colour(): pass\n"})
    bare = {"env": {"PATH": "/nowhere"}}
    answer = call(folder, "repo_map", "--grammars=/nowhere", query="wrong colours", run=bare)
    assert answer == "b.py\na.py\n"
    report = json.loads(folder.host(TOOL, "--grammars=/nowhere", "parsers", **bare).stdout)
    assert "python" in report["missing"]
    assert report["ctags"] is None
    assert json.loads(folder.host(TOOL, grammars(), "parsers").stdout)["missing"] == []
