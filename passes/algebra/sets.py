"""The bridge between polynomials and isl.

Most sets here are *flat*: every variable, iterators too, is an isl parameter of the same name, so
that sets combine by name and need no alignment. `lift` and `relation` turn chosen variables into
dimensions where isl needs them: for dependences, scheduling and loop generation.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import reduce, wraps
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

import islpy as isl

from passes.algebra import poly as algebra
from passes.algebra.alarm import Alarm
from passes.algebra.budget import EXTREMUM, Budget, BudgetExceededError, Limit
from passes.algebra.poly import Atom, Binary, Compare, Condition, Junction, Monomial, Poly, Select

_Points = TypeVar("_Points", isl.Set, isl.Map)
_Found = TypeVar("_Found")
_P = ParamSpec("_P")
_PARAM = isl.dim_type.param
# islpy's stubs give these enumerations, and the methods that return them, the wrong types.
_Op: Any = isl.ast_expr_op_type
_Kind: Any = isl.ast_expr_type


def _remembered(
    method: Callable[Concatenate[Sets, _P], _Found],
) -> Callable[Concatenate[Sets, _P], _Found]:
    """Asks isl each question once. Equal sets are made many times over, and print alike."""

    @wraps(method)
    def wrapper(self: Sets, /, *arguments: _P.args, **keywords: _P.kwargs) -> _Found:
        key = method, *map(str, arguments), *map(str, keywords.items())
        if key not in self._answers:
            answer = method(self, *arguments, **keywords)
            self._require_budget()
            self._answers[key] = answer
        return cast(_Found, self._answers[key])

    return wrapper


class Sets:
    """One isl context, with the meaning of each parameter name in it."""

    def __init__(self, budget: Budget | None = None) -> None:
        self.budget = budget or Budget()
        self.context = isl.Context()
        self._alarm = Alarm(self.context)
        # When isl looks for a remainder to print, it can take one of the wrong variable.
        self.context.set_ast_build_prefer_pdiv(0)
        self.universe = isl.Set.universe(isl.Space.params_alloc(self.context, 0))
        self.empty = isl.Set.empty(self.universe.get_space())
        self.products: dict[str, Poly] = {}
        """The isl parameters that stand for a product of the region's parameters."""
        self._meanings: dict[str, Poly] = {}
        self._functions: dict[Poly | Atom, isl.PwAff] = {}
        self._sets: dict[Condition, isl.Set] = {}
        self._equalities: dict[tuple[str, Poly], isl.Set] = {}
        self._tuples: dict[str, isl.MultiId] = {}
        self._relations: dict[Hashable, tuple[isl.Map, isl.Set]] = {}
        """Each keeps its flat set alive, since that set's identity is part of the key."""
        self._answers: dict[Hashable, object] = {}
        self._one = isl.PwAff.val_on_domain(self.universe, self._number(1))

    @contextmanager
    def within(self, limit: Limit) -> Iterator[None]:
        """Limits the work inside. An enclosing budget's operations start afresh afterwards."""
        self._require_budget()
        enclosing = self.context.get_max_operations()
        self.context.set_max_operations(limit.operations)
        self.context.reset_operations()
        with self._alarm.after(self.budget.seconds(limit)):
            try:
                yield
                self._require_budget()
            except Exception:
                self._require_budget()
                raise
            finally:
                self.context.set_max_operations(enclosing)
                self.context.reset_operations()

    def _require_budget(self) -> None:
        """Past its budget, a call may fail with any message, or even return half a result."""
        try:
            isl.Val.int_from_si(self.context, 0)
        except isl.Error:
            self.budget.has_timed_out |= bool(self.context.aborted())
            raise BudgetExceededError from None

    # From polynomials to isl.

    def _number(self, value: int) -> isl.Val:
        if abs(value) < 2**62:
            return isl.Val.int_from_si(self.context, value)
        return isl.Val.read_from_str(self.context, str(value))

    def _parameter(self, name: str, meaning: Poly) -> isl.PwAff:
        self._meanings[name] = meaning
        return isl.PwAff.param_on_domain_id(self.universe, self._identifier(name))

    def _identifier(self, name: str) -> isl.Id:
        return isl.Id.read_from_str(self.context, name)

    def function(self, value: Poly) -> isl.PwAff:
        if value not in self._functions:
            result = self._one.scale_val(self._number(value.offset))
            for monomial, factor in value.terms.items():
                if monomial:
                    result = result.add(self._monomial(monomial).scale_val(self._number(factor)))
            self._functions[value] = result
        return self._functions[value]

    def _monomial(self, monomial: Monomial) -> isl.PwAff:
        if len(monomial) == 1 and algebra.is_affine_atom(monomial[0]):
            if monomial[0] not in self._functions:
                self._functions[monomial[0]] = self._atom(monomial[0])
            return self._functions[monomial[0]]
        meaning = Poly({monomial: 1})
        assert meaning.is_invariant, f"{meaning} is not affine"
        known = (name for name, each in self.products.items() if each == meaning)
        name = next(known, f"product{len(self.products)}")
        self.products[name] = meaning
        return self._parameter(name, meaning)

    def _atom(self, value: Atom) -> isl.PwAff:
        if isinstance(value, Select):
            chosen = self.where(value.condition)
            left = self.function(value.left).intersect_domain(chosen)
            return left.union_add(self.function(value.right).subtract_domain(chosen))
        if not isinstance(value, Binary):
            return self._parameter(value.text, algebra.atom(value))
        left = self.function(value.left)
        if value.kind == "div":
            return left.scale_down_val(self._number(value.right.offset)).floor()
        if value.kind == "mod":
            return left.mod_val(self._number(value.right.offset))
        right = self.function(value.right)
        return left.min(right) if value.kind == "min" else left.max(right)

    def where(self, condition: Condition) -> isl.Set:
        """The flat set in which an affine condition holds."""
        if condition not in self._sets:
            if isinstance(condition, Compare):
                value = self.function(condition.value)
                tests = {">=": value.nonneg_set, "==": value.zero_set, "!=": value.non_zero_set}
                result = tests[condition.relation]()
            else:
                assert isinstance(condition, Junction)
                parts = map(self.where, condition.parts)
                result = self.intersection(parts) if condition.is_all else self.union(parts)
            self._sets[condition] = result
        return self._sets[condition]

    def union(self, parts: Iterable[isl.Set]) -> isl.Set:
        return reduce(lambda a, b: a.union(b).coalesce(), parts, self.empty)

    def intersection(self, parts: Iterable[isl.Set]) -> isl.Set:
        return reduce(lambda a, b: a.intersect(b), parts, self.universe).coalesce()

    def bind(self, flat: isl.Set, names: Sequence[str], values: Sequence[Poly]) -> isl.Set:
        """Adds the constraints `name == value`."""
        for pair in zip(names, values, strict=True):
            if pair not in self._equalities:
                self._equalities[pair] = self.where(algebra.var(pair[0]).equals(pair[1]))
            flat = flat.intersect(self._equalities[pair])
        return flat

    # Between flat sets and sets with dimensions.

    def _tuple(self, name: str, variables: Sequence[str]) -> isl.MultiId:
        text = f"{{ {name}[{', '.join(variables)}] }}"
        if text not in self._tuples:
            for each in variables:
                self._meanings.setdefault(each, algebra.var(each))
            self._tuples[text] = isl.MultiId.read_from_str(self.context, text)
        return self._tuples[text]

    def lift(self, flat: isl.Set, name: str, variables: Sequence[str]) -> isl.Set:
        """{ name[variables] : flat }."""
        return flat.unbind_params(self._tuple(name, variables))

    def flatten(self, points: isl.Set, variables: Sequence[str]) -> isl.Set:
        """The inverse of `lift`."""
        return points.reset_tuple_id().bind(self._tuple("", variables))

    def relation(
        self, flat: isl.Set, name: str, variables: Sequence[str], to: str, values: Sequence[Poly]
    ) -> isl.Map:
        """{ name[variables] -> to[values] : flat }."""
        key = id(flat), name, tuple(variables), to, tuple(values)
        if key not in self._relations:
            outputs = [f"_{number}" for number in range(len(values))]
            points = self.lift(self.bind(flat, outputs, values), to, outputs)
            relation = points.unbind_params_insert_domain(self._tuple(name, variables))
            self._require_budget()
            self._relations[key] = relation, flat
        return self._relations[key][0]

    # Questions about flat sets.

    def names(self, flat: isl.Set) -> list[str]:
        """The variables that a flat set constrains."""
        return [
            flat.get_dim_name(_PARAM, position) or ""
            for position in range(flat.dim(_PARAM))
            if flat.involves_dims(_PARAM, position, 1)
        ]

    def meaning(self, name: str) -> Poly:
        return self._meanings[name]

    def drop(self, flat: isl.Set, names: Iterable[str]) -> isl.Set:
        """Where the set holds for some value of the named variables."""
        for name in names:
            if (position := flat.find_dim_by_name(_PARAM, name)) >= 0:
                flat = flat.project_out(_PARAM, position, 1)
        return flat.coalesce()

    def keep(self, flat: isl.Set, names: Iterable[str] = ()) -> isl.Set:
        """Drops every variable but the region's parameters and the named ones."""
        kept = set(names)
        present = (flat.get_dim_name(_PARAM, each) or "" for each in range(flat.dim(_PARAM)))
        return self.drop(
            flat, [n for n in present if n not in kept and not self._meanings[n].is_invariant]
        )

    def shadow(self, flat: isl.Set, names: Iterable[str]) -> isl.Set:
        """A superset of `keep` without divisions. For a set of tiles it is far simpler."""
        return self.keep(flat, names).remove_divs().coalesce()

    def substitute(self, flat: isl.Set, values: algebra.Substitution) -> isl.Set:
        """The set with affine values in place of some variables, all at once."""
        fresh = [f"_{number}" for number in range(len(values))]
        renamed = self.flatten(self.lift(flat, "", list(values)), fresh)
        return self.drop(self.bind(renamed, fresh, list(values.values())), fresh)

    def values(self, flat: isl.Set, value: Poly, given: Iterable[str] = ()) -> isl.Set:
        """The one-dimensional set of what `value` can be, for fixed `given` variables."""
        return self.lift(self.keep(self.bind(flat, ["_0"], [value]), [*given, "_0"]), "", ["_0"])

    def outer_values(self, pairs: Iterable[tuple[isl.Set, Poly]]) -> isl.Set:
        """Returns enough `values` of polynomials, each in its own set, to hold their extremes."""
        groups: dict[tuple[str, Poly], tuple[isl.Set, list[int]]] = {}
        for flat, value in pairs:
            groups.setdefault((str(flat), value - value.offset), (flat, []))[1].append(value.offset)
        parts = (
            self.values(flat, value + offset)
            for (_, value), (flat, offsets) in groups.items()
            for offset in sorted({min(offsets), max(offsets)})
        )
        return reduce(lambda a, b: a.union(b).coalesce(), parts)

    @_remembered
    def spread(self, points: isl.Set) -> Poly:
        """Returns the distance from the least of some `values` to the greatest."""
        return self.optimum(points, lambda each: self.poly(each.dim_max(0).sub(each.dim_min(0))))

    @_remembered
    def for_all(self, flat: isl.Set, names: list[str]) -> isl.Set:
        """Returns where the set holds for every value of the named variables."""
        return self.drop(flat.complement(), names).complement() if names else flat

    def optimum(self, points: _Points, find: Callable[[_Points], _Found]) -> _Found:
        """Lets `find` call isl's parametric solver, as `dim_min` and `lexmax` do."""
        pieces = (points.wrap() if isinstance(points, isl.Map) else points).get_basic_sets()
        if not any(piece.dim(isl.dim_type.div) for piece in pieces):
            return find(points)
        # Existentials can make each step of the solver slower than the last, so a large budget
        # would last for hours. Resolving them first cures some sets, and ruins others.
        for limit, resolves in itertools.product(EXTREMUM, (False, True)):
            with suppress(BudgetExceededError), self.within(limit):
                return find(points.compute_divs() if resolves else points)
        raise BudgetExceededError

    @_remembered
    def extremes(self, points: isl.Set) -> tuple[Poly, Poly]:
        """The least and the greatest of some `values`."""
        return self.optimum(points, lambda p: (self.poly(p.dim_min(0)), self.poly(p.dim_max(0))))

    @_remembered
    def least(self, points: isl.Set, known: isl.Set | None = None) -> Poly:
        return self.optimum(points, lambda each: self.poly(each.dim_min(0), known))

    def extent(self, flat: isl.Set, value: Poly, given: Iterable[str] = ()) -> tuple[Poly, Poly]:
        """The least and greatest `value` in the set. Meaningless where the set is empty."""
        return self.extremes(self.values(flat, value, given))

    def loose_extent(self, flat: isl.Set, name: str, given: Iterable[str]) -> tuple[Poly, Poly]:
        """Bounds on the `shadow` of a variable."""
        lows, highs = [], []
        for piece in self.shadow(flat, [*given, name]).get_basic_sets():
            limits: dict[bool, list[Poly]] = {True: [], False: []}
            for constraint in piece.get_constraints():
                value = self.poly(isl.PwAff.from_aff(constraint.get_aff()))
                for side in (value, -value) if constraint.is_equality() else (value,):
                    if factor := side.step(name).offset:
                        limit = (side - algebra.var(name) * factor) // abs(factor)
                        limits[factor > 0].append(-limit if factor > 0 else limit)
            lows.append(algebra.maximum(*limits[True]))
            highs.append(algebra.minimum(*limits[False]))
        return algebra.minimum(*lows), algebra.maximum(*highs)

    def constant_extent(self, flat: isl.Set, value: Poly) -> tuple[int | None, int | None]:
        """Bounds on `value` that hold for all parameters, where there are any."""
        low, high = self._constant_extent(flat, value - value.offset)
        return (
            None if low is None else low + value.offset,
            None if high is None else high + value.offset,
        )

    @_remembered
    def _constant_extent(self, flat: isl.Set, value: Poly) -> tuple[int | None, int | None]:
        points = self.lift(self.bind(flat, ["_0"], [value]), "", ["_0"])
        points = points.project_out_all_params()
        low, high = points.dim_min_val(0), points.dim_max_val(0)
        return (
            int(low.to_str()) if low.is_int() else None,
            int(high.to_str()) if high.is_int() else None,
        )

    def is_determined(self, flat: isl.Set, value: Poly, given: Iterable[str]) -> bool:
        """Whether the parameters and the `given` variables leave `value` no choice."""
        return self.values(flat, value, given).is_singleton()

    def solve(self, flat: isl.Set, value: Poly, given: Iterable[str]) -> Poly:
        """A value that `is_determined`, in terms of the given variables."""
        return self.least(self.values(flat, value, given))

    def implies(self, flat: isl.Set, condition: Condition) -> bool:
        return condition.is_affine and flat.is_subset(self.where(condition))

    # From isl to polynomials.

    @_remembered
    def poly(self, function: isl.PwAff, known: isl.Set | None = None) -> Poly:
        """An expression that agrees with a piecewise function wherever that is defined."""
        domain = function.domain() if known is None else function.domain().intersect(known)
        if domain.is_empty():
            return algebra.poly(0)
        function = function.gist(domain).coalesce()
        build = isl.AstBuild.from_context(domain.align_params(function.get_domain_space()))
        return self.from_ast(build.expr_from_pw_aff(function))

    def poly_on(self, function: isl.PwAff, name: str, variables: Sequence[str]) -> Poly:
        """`poly` for a function of `name[variables]`."""
        return self.poly(function.bind_domain(self._tuple(name, variables)))

    @_remembered
    def condition(self, flat: isl.Set, known: isl.Set | None = None) -> Condition:
        """A condition that agrees with a flat set wherever `known` holds."""
        if known is not None:
            if known.is_subset(flat):
                return algebra.TRUE
            flat = flat.gist(known)
        if flat.is_empty():
            return algebra.FALSE
        build = isl.AstBuild.from_context(isl.Set.universe(flat.get_space()))
        return self.condition_from_ast(build.expr_from_set(flat.coalesce()))

    def from_ast(self, expression: isl.AstExpr) -> Poly:
        if expression.get_type() == _Kind.int:
            return algebra.poly(int(expression.get_val().to_str()))
        if expression.get_type() == _Kind.id:
            name = expression.get_id().get_name()
            return self._meanings[name] if name in self._meanings else algebra.var(name)
        kind, arguments = expression.get_op_type(), _arguments(expression)
        if kind in (_Op.cond, _Op.select):
            test = self.condition_from_ast(arguments[0])
            return algebra.select(test, self.from_ast(arguments[1]), self.from_ast(arguments[2]))
        return _ARITHMETIC[kind](*map(self.from_ast, arguments))

    def condition_from_ast(self, expression: isl.AstExpr) -> Condition:
        if expression.get_type() != _Kind.op:
            return ~self.from_ast(expression).equals(0)
        kind, arguments = expression.get_op_type(), _arguments(expression)
        if kind in (_Op.and_, _Op.and_then):
            return algebra.all_of(map(self.condition_from_ast, arguments))
        if kind in (_Op.or_, _Op.or_else):
            return algebra.any_of(map(self.condition_from_ast, arguments))
        if kind in _COMPARISONS:
            return _COMPARISONS[kind](*map(self.from_ast, arguments))
        return ~self.from_ast(expression).equals(0)


def is_convex(flat: isl.Set, inside: Condition) -> bool:
    """Whether a set is one piece without strides. `inside` is its `Sets.condition`."""
    is_strided = any(isinstance(each, Binary) for each in algebra.atoms(inside))
    return flat.n_basic_set() == 1 and not is_strided


def _arguments(expression: isl.AstExpr) -> list[isl.AstExpr]:
    return [expression.get_op_arg(each) for each in range(expression.get_op_n_arg())]


_ARITHMETIC: dict[Any, Callable[..., Poly]] = {
    _Op.add: Poly.__add__,
    _Op.sub: Poly.__sub__,
    _Op.mul: Poly.__mul__,
    _Op.minus: Poly.__neg__,
    _Op.min: algebra.minimum,
    _Op.max: algebra.maximum,
    _Op.div: Poly.__floordiv__,
    _Op.fdiv_q: Poly.__floordiv__,
    _Op.pdiv_q: Poly.__floordiv__,
    _Op.pdiv_r: Poly.__mod__,
    _Op.zdiv_r: Poly.__mod__,  # isl only ever compares this one with zero
}
_COMPARISONS: dict[Any, Callable[..., Condition]] = {
    _Op.eq: Poly.equals,
    _Op.le: Poly.__le__,
    _Op.lt: Poly.__lt__,
    _Op.ge: Poly.__ge__,
    _Op.gt: Poly.__gt__,
}
