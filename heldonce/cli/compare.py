"""`heldonce compare`: its flags. Heavy imports wait until it runs, so that help is instant."""

import argparse
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from heldonce.results.result import Result


def pair(text: str) -> tuple[str, str]:
    name, _, value = text.partition("=")
    if not name or not value:
        raise argparse.ArgumentTypeError(f"`{text}` should look like NAME=VALUE")
    return name, value


def _by_label(text: str) -> tuple[str, str]:
    """A label may hold an equals sign, as `<=50K` does."""
    label, _, number = text.rpartition("=")
    return (label, number) if label and number else pair(text)


def _model(text: str) -> tuple[str, str]:
    return pair(text) if "=" in text else (text, text)


def _costs(text: str) -> list[str]:
    if text.count(",") != 1:
        raise argparse.ArgumentTypeError(f"`{text}` should be two costs, such as 1,5")
    return text.split(",")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("data").add_argument
    add("files", metavar="FILE", nargs="+", help="tables: CSV, Parquet, JSON Lines or xlsx")
    add("--id", metavar="COL", help="names each item, or COL,COL together; files are joined on it")
    add("--long", metavar="COL", help="names the model, where a row is one item of one model")
    add(
        "--where",
        metavar="COL=VALUE",
        type=pair,
        action="append",
        help="keep only the rows with this value; repeatable",
    )
    add("--failed", metavar="VALUE", help="what a blank or missing run scores, such as 0")
    add(
        "--query",
        metavar="COL",
        help="each row is a document of this query; `--target` is its grade",
    )
    add("--qrels", metavar="FILE", help="TREC judgements; each FILE is then a TREC run")
    add(
        "--human",
        metavar="[MODEL=]COL",
        type=_model,
        action="append",
        help="humans' scores of some items, or the sheet of `--draw`, filled in",
    )
    add("--draw", metavar="N", type=int, help="write so many random items for humans to label")
    add(
        "--show",
        metavar="[MODEL=]COL",
        type=_model,
        action="append",
        help="a column for that sheet, or one model's output (default: the columns of text)",
    )
    add("--out", metavar="FILE", help="the sheet that `--draw` writes")
    add("--target", metavar="COL", help="the true labels or values; none for per-item values")
    add(
        "--model",
        metavar="NAME=COL",
        type=_model,
        action="append",
        help="a model's predictions, or NAME=COL1,COL2,... with a column a class; repeatable",
    )
    add("--event", metavar="COL", help="true where the target's time ended in the event")
    add("--at", metavar="T", type=float, help="the horizon at which the models give its risk")
    add("--positive", metavar="LABEL", help="the class that probabilities and scores are for")
    add(
        "--group",
        metavar="COL",
        action="append",
        help="rows with the same value are not independent; twice for groups that cross",
    )
    add("--pair", metavar="A,B", help="each row joins two members of one pool, such as speakers")
    add("--site", metavar="COL", help="a few large clusters; three or more are pooled")
    add("--time", metavar="COL", help="rows close in time are not independent")
    add("--origin", metavar="COL", help="for forecasts: the last time whose value was known")
    add("--series", metavar="COL", help="for forecasts: names each row's series")
    add(
        "--history", metavar="FILE", help="for forecasts: the series' earlier rows, to scale errors"
    )
    add("--season", metavar="N", type=int, help="the steps after which those series repeat")
    add("--time-format", metavar="FORMAT", help="how dates are spelled, such as %%d/%%m/%%Y")
    add("--weight", metavar="COL", help="each row's weight")
    add("--slice", metavar="COL", action="append", help="also score by this column; repeatable")
    add(
        "--interval",
        metavar="NAME=LOW,HIGH",
        type=pair,
        action="append",
        help="the columns of a model's prediction interval",
    )
    add(
        "--read",
        metavar="KEY=VALUE",
        type=pair,
        action="append",
        help="any key of a protocol's `data`, such as decimal=,",
    )

    add = parser.add_argument_group("metrics").add_argument
    add("--metric", required=True, help="decides; such as roc_auc or pinball:quantile=0.9")
    add("--also", metavar="METRIC", action="append", help="is reported too; repeatable")
    add("--per", metavar="COL", help="divide the sum by this column's sum, as in a word error rate")
    add("--aggregate", choices=["rows", "groups"], help="what weighs the same (default: rows)")
    add("--costs", metavar="FP,FN", type=_costs, help="of a false positive and a false negative")
    add(
        "--priors",
        metavar="CLASS=SHARE",
        type=_by_label,
        action="append",
        help="a class's share in deployment; once a class",
    )
    add("--threshold", type=float, help="a probability or score above this is positive")
    add(
        "--severity",
        metavar="KIND=WEIGHT",
        type=_by_label,
        action="append",
        help="the loss for a kind of error; once a kind",
    )

    add = parser.add_argument_group("verdict").add_argument
    add("--baseline", metavar="NAME", help="the model to beat (default: the first)")
    add("--margin", type=float, help="the gain to exceed; below 0 for non-inferiority (default: 0)")
    add(
        "--guardrail",
        metavar="YAML",
        action="append",
        help="as in a protocol, such as '{metric: recall, at_least: 0.7}'; repeatable",
    )
    add("--rank", action="store_true", help="give each model's possible ranks, and no verdict")
    add("--confidence", type=float, help="of the intervals (default: 0.95)")
    add("--resamples", type=int, help="of the bootstrap (default: 2000)")
    add("--seed", type=int, help="of the bootstrap (default: 0)")
    add("--gate", action="store_true", help="exit with 5 unless every challenger passes")
    add("--report", metavar="FILE", help="write the report, as one HTML file")
    add("--track", action="store_true", help="log the result to MLflow")


def run(args: argparse.Namespace) -> "Result":
    from heldonce.comparing.files import compare_file

    return compare_file(args)
