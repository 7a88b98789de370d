"""On small random models, the automatic plan and plain Gibbs updates find the same posterior."""

import os

import numpy as np
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from sampler_harness import MAX_Z, ess, fit, plan_of

ROWS, FEWEST_EFFECTIVE = 6, 50
COVARIATE = np.array([-1.2, -0.4, 0.1, 0.5, 0.9, 1.3])
# Each law, the kind of value that it has, and data that it can produce. Braces name the kinds of its parameters.
LAWS = [
    ("dnorm({real}, {positive})", "real"),
    ("dnorm({real}, pow({positive}, -2))", "real"),
    ("dt({real}, {positive}, 5)", "real"),
    ("dlogis({real}, 2)", "real"),
    ("dnorm({real}, 1) T(-1, 3)", "real"),
    ("dgamma(3, 2 * {positive})", "positive"),
    ("dgamma(2 + {positive}, 3)", "positive"),
    ("dlnorm({real} / 2, 6)", "positive"),
    ("dunif(0.5, 1 + {positive})", "positive"),
    ("dbeta(1 + {positive}, 2)", "unit"),
    ("dbern({unit})", "bit"),
    ("dbern({unit})", "bit"),
    ("dbin({unit}, 3)", "count"),
    ("dpois(2 * {positive})", "count"),
    ("dbin({unit}, 3 + {count})", "count"),
    ("dcat(P[1 + {bit}, ])", "category"),
    ("dcat(P[{category}, ])", "category"),
]
FORMS = {
    "real": [
        "{real}",
        "{real}",
        "({real} + {real})",
        "({real} + x[i] * {real})",
        "({bit} * {real})",
        "({positive} * {real} / 2)",
        "({real} + {bit})",
        "log({positive})",
        "ifelse({bit}, {real}, 0.5)",
        "({count} / 3)",
        "step({real})",
        "pair[1 + {bit}]",
        "triple[{category}]",
    ],
    "positive": [
        "{positive}",
        "{positive}",
        "exp({real} / 3)",
        "({positive} * (1 + {bit}))",
        "(0.5 + {unit})",
        "rates[{category}]",
    ],
    "unit": ["{unit}", "ilogit({real})", "phi({real} / 2)", "(0.2 + 0.6 * {bit})", "({unit} * {unit})"],
    "bit": ["{bit}"],
    "count": ["{count}"],
    "category": ["{category}"],
}
CONSTANTS = {"real": "0.3", "positive": "1.2", "unit": "0.4", "bit": "1", "count": "2", "category": "1"}
DATA = {
    "real": [0.4, -0.8, 1.9, 0.1, 1.2, 2.2],
    "positive": [0.6, 0.9, 1.1, 0.7, 1.0, 0.8],
    "unit": [0.2, 0.7, 0.5, 0.9, 0.4, 0.6],
    "bit": [0, 1, 1, 0, 1, 1],
    "count": [0, 2, 1, 3, 1, 2],
    "category": [1, 3, 3, 2, 1, 3],
}
# What subscripts choose among. The last row of P is no Dirichlet node.
TABLES = """for (j in 1:2) { pair[j] ~ dnorm(j - 1, 2)  P[j, 1:3] ~ ddirch(rep(j, 3)) }
for (j in 1:3) { P[3, j] <- exp(pair[1] * j / 2) / 3  rates[j] ~ dgamma(3 + j, 4) }
triple[1:3] ~ dmnorm(rep(0.5, 3), W)  W ~ dwish(unity, 7)
for (j in 1:3) { for (k in 1:3) { unity[j, k] <- 4 * equals(j, k) } }"""


class Filler:
    """Fills each field of a template afresh, with what ``choose`` picks for its kind."""

    def __init__(self, choose):
        self.choose = choose

    def __getitem__(self, kind):
        return self.choose(kind)


@st.composite
def models(draw):
    random = np.random.default_rng(draw(st.integers(0, 2**32)))  # Hypothesis's own choices favour trivial models
    known = {kind: [] for kind in CONSTANTS}

    def pick(options):
        return options[random.integers(len(options))]

    def law(template, per_row):
        def usable(kind):
            return [name for name in known[kind] if per_row or "[" not in name]

        def formula(kind):
            forms = [form for form in FORMS[kind] if per_row or "x[i]" not in form]
            forms = [form for form in forms if any(f"{{{k}}}" in form and usable(k) for k in known)] or FORMS[kind][:1]
            return pick(forms).format_map(Filler(lambda k: pick(usable(k)[-3:] or [CONSTANTS[k]])))

        return template.format_map(Filler(formula))

    lines, data, watched = [TABLES], {}, ["pair[1]", "P[1,1]", "triple[1]", "rates[1]"]
    for name in "abc"[: draw(st.integers(2, 3))]:
        template, kind = pick(LAWS)
        lines.append(f"{name} ~ {law(template, False)}")
        known[kind].append(name)
        watched.append(name)
    for name in "uvw"[: draw(st.integers(1, 3))]:
        (template, kind), shape = pick(LAWS), pick(["row", "row", "group", "chain", "sum"])
        if shape == "chain":
            lines.append(f"{name}[1] ~ {law(template, False)}")
            known[kind].append(f"{name}[i - 1]")
            lines.append(f"for (i in 2:{ROWS}) {{ {name}[i] ~ {law(template, True)} }}")
            known[kind].pop()
        else:
            lines.append(f"for (i in 1:{ROWS}) {{ {name}[i] ~ {law(template, True)} }}")
        known[kind].append(f"{name}[1 + trunc((i - 1) / 2)]" if shape == "group" else f"{name}[i]")
        if shape == "sum" and kind == "real":
            lines.append(
                f"{name}s[1] <- {name}[1]  for (i in 2:{ROWS}) {{ {name}s[i] <- {name}s[i - 1] / 2 + {name}[i] }}"
            )
            known[kind][-1] = f"{name}s[i]"
        watched.append(f"{name}[2]")
    for name in "yz":
        template, kind = pick(LAWS)
        lines.append(f"for (i in 1:{ROWS}) {{ {name}[i] ~ {law(template, True)} }}")
        data[name] = DATA[kind]
        if kind == "real" and random.random() < 0.3:
            lines.append(f"for (i in 1:{ROWS}) {{ {name}c[i] ~ dinterval({name}[i], 1.5) }}")
            above = np.greater(DATA[kind], 1.5)
            data |= {name: np.where(above, np.nan, DATA[kind]), f"{name}c": above * 1}
    code = "\n".join(lines)
    return code, data | ({"x": COVARIATE} if "x[i]" in code else {}), watched


@settings(
    max_examples=int(os.environ.get("RANDOM_MODELS", 20)),
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
@given(models())
def test_auto_and_gibbs_agree(model):
    code, data, watched = model
    automatic, gibbs = (fit(code, data, samplers) for samplers in ("auto", "gibbs"))
    first, second = automatic.sample(watched, 5000), gibbs.sample(watched, 10_000)
    plans = "\n\n".join([code, plan_of(automatic), plan_of(gibbs)])
    for name in watched:
        draws = first.column(name), second.column(name)
        for cut in np.unique(np.quantile(np.hstack(draws), [0.1, 0.5, 0.9], method="lower")):
            below = [series <= cut for series in draws]
            if 0.02 < (share := np.hstack(below).mean()) < 0.98:
                sizes = [ess(series) if series.std() else 0 for series in below]
                assert min(sizes) > FEWEST_EFFECTIVE, f"{name} <= {cut} has {sizes} effective draws\n{plans}"
                z = (below[0].mean() - below[1].mean()) / np.sqrt(share * (1 - share) * sum(1 / n for n in sizes))
                assert abs(z) < MAX_Z, f"P({name} <= {cut}) differs by {z:.1f} errors\n{plans}"
