"""Sums as collections of terms: a coefficient that stays put, times an atom that moves."""

from collections.abc import Collection, Container

from pyjags_lite.symbolic import ops
from pyjags_lite.symbolic.expr import Expr, literal, rewrite, total, walk

ONE = literal(1)
Terms = dict[Expr, Expr]  # atom -> coefficient; the atom ONE holds what does not move
_LONGEST_REBALANCED = 20
_LINEAR = (ops.add, ops.sub, ops.neg, ops.mul, ops.div, ops.cancelling)


def scale_terms(terms: Terms, factor: Expr) -> Terms:
    return {atom: factor * coefficient for atom, coefficient in terms.items()}


def add_terms(a: Terms, b: Terms) -> Terms:
    joined = dict(a)
    for atom, coefficient in b.items():
        joined[atom] = joined[atom] + coefficient if atom in joined else coefficient
        if joined[atom].value == 0:
            del joined[atom]
    return joined


def _product(a: Terms, b: Terms) -> Terms:
    product: Terms = {}
    for left, coefficient in a.items():
        product = add_terms(product, {left * right: coefficient * other for right, other in b.items()})
    return product


def _can_explode(expr: Expr, moving: Container[Expr]) -> bool:
    """Whether a modest move can make it so large that adding and subtracting it would wipe out the other terms."""
    return any(
        node.op in (ops.exp, ops.power) or (node.op is ops.div and node.args[1] in moving)
        for node in walk([expr], lambda node: node not in moving)
    )


def _one_sided(terms: Terms) -> Terms:
    """Where each row has softplus(x) or softplus(-x) but never both, as with Bernoulli data, one atom serves."""
    for minus in [atom for atom in terms if atom.op is ops.softplus and atom.args[0].op is ops.neg]:
        x = minus.args[0].args[0]
        a, b = terms[minus], terms.get(plus := ops.softplus(x))
        if b is not None and a.known and b.known and (a * b).value == 0:
            others = {atom: coefficient for atom, coefficient in terms.items() if atom not in (minus, plus)}
            terms = add_terms(others, {ops.softplus(ops.where(a, -1, 1) * x): a + b})
    return terms


def split_terms(
    expr: Expr, moving: Container[Expr], whole: Container[Expr] = (), linear_in: Expr | None = None
) -> Terms:
    """Write ``expr`` as a sum of terms, leaving the nodes in ``whole`` unsplit.

    Products of sums that are linear in the atom ``linear_in`` are multiplied out.
    """
    found: dict[Expr, Terms] = {}

    def opens(node: Expr) -> bool:
        splits = node.op in _LINEAR or node.op is ops.softplus or (node.op is ops.square and linear_in is not None)
        return splits and node in moving and node not in whole

    def of(node: Expr) -> Terms:
        return found[node] if node in found else {node: ONE} if node in moving else {ONE: node}

    for node in walk([expr], lambda node: not opens(node)):
        first, last = node.args[0], node.args[-1]
        a, b = of(first), of(last)
        if node.op is ops.cancelling:
            found[node] = a
        elif node.op is ops.softplus:
            # softplus(-x) is softplus(x) - x, so that a Bernoulli term needs only one.
            if first.op is ops.neg and first.facts.finite and not _can_explode(first, moving):
                found[node] = add_terms({ops.softplus(first.args[0]): ONE}, scale_terms(of(first.args[0]), -ONE))
        elif node.op is ops.neg:
            found[node] = scale_terms(a, -ONE)
        elif node.op in (ops.add, ops.sub):
            found[node] = add_terms(a, b if node.op is ops.add else scale_terms(b, -ONE))
        elif last not in moving:
            found[node] = scale_terms(a, last if node.op is ops.mul else 1 / last)
        elif node.op is ops.div:
            continue
        elif first not in moving:
            found[node] = scale_terms(b, first)
        elif len(a) == len(b) == 1 or (linear_in is not None and {*a, *b} <= {ONE, linear_in}):
            found[node] = _product(a, b)
    return _one_sided(of(expr))


def join_terms(terms: Terms) -> Expr:
    return total(coefficient * atom for atom, coefficient in terms.items())


def inside_atoms(terms: Collection[Expr]) -> set[Expr]:
    """The sums that some atom computes anyway."""
    return {node for node in walk([a for atom in terms for a in atom.args]) if node.op in (ops.add, ops.sub)}


def unknown_nodes(expr: Expr) -> set[Expr]:
    return {node for node in walk([expr]) if not node.known}


def rebalanced(expr: Expr) -> Expr:
    """Long continuous sums as balanced trees, so that those that lack different terms come out in one shape."""
    terms: dict[Expr, list[Expr]] = {}

    def change(node: Expr) -> Expr:
        if node.op is not ops.add or not node.facts.continuous:
            return node
        flat = [term for a in node.args for term in terms.get(a, [a])]
        whole = total(flat) if 4 < len(flat) <= _LONGEST_REBALANCED else node
        terms[whole] = flat
        return whole

    return rewrite([expr], change)[0]
