"""The results in plain words, for the top of the report and the end of a run."""

import pandas as pd

from soil_pipeline.reports.headings import CARBON_UNIT, format_cell, percent

MOST_SENTENCES = 4


def total_sentences(totals: pd.DataFrame) -> list[str]:
    """From the totals of each site's whole record."""
    if len(totals) <= MOST_SENTENCES:
        return [
            f"{row['site']} gave off {format_cell(row['total'])} {CARBON_UNIT} from {row['from']} to {row['to']} "
            f"(90% interval: {format_cell(row['total_lo'])} to {format_cell(row['total_hi'])})."
            for row in totals.to_dict("records")
        ]
    sites = f"The {totals['site'].nunique()} sites"
    if len(totals[["from", "to"]].drop_duplicates()) > 1:
        days = (pd.to_datetime(totals["to"]) - pd.to_datetime(totals["from"])).dt.days + 1
        least, most = map(format_cell, (totals["total"] / days).agg(["min", "max"]))
        return [f"{sites} gave off between {least} and {most} {CARBON_UNIT} a day. Their records span different days."]
    least, most = map(format_cell, totals["total"].agg(["min", "max"]))
    first, last = totals[["from", "to"]].iloc[0]
    return [f"{sites} gave off between {least} and {most} {CARBON_UNIT} from {first} to {last}."]


def contrast_sentences(contrasts: pd.DataFrame) -> list[str]:
    sentences = []
    for row in contrasts.to_dict("records"):
        change, low, high = (f"{row[name] - 1:+.0%}" for name in ("ratio", "ratio_lo", "ratio_hi"))
        verdict = "These plots cannot tell that from no effect." if row["ratio_lo"] < 1 < row["ratio_hi"] else ""
        sentences.append(
            f"{row['treatment']} differed from {row['control']} by {change} (90% interval: {low} to {high}), or "
            f"{format_cell(row['difference'])} {CARBON_UNIT}, from {row['from']} to {row['to']}. "
            f"{row['note'] or verdict}".strip()
        )
    return sentences


def trust_sentences(sites: pd.DataFrame, visits: pd.DataFrame) -> list[str]:
    """From each site's facts, and the visits that were predicted without themselves."""
    share = sites["readings"].sum() / sites["steps"].sum()
    if not share:
        return ["No reading of flux calibrates these sites, so every hour is the model's estimate."]
    sentences = [f"Flux was read in {percent(share)} of the hours. All others are a model's estimate."]
    if len(visits) and visits["observed"].sum() > 0:
        error = (visits["flux"] - visits["observed"]).abs().sum() / visits["observed"].sum()
        inside = visits["observed"].between(visits["flux_lo"], visits["flux_hi"]).mean()
        sentences.append(
            f"Predicted from the other visits, a visit was missed by {error:.0%} on average, and {inside:.0%} of them "
            "lay inside their 90% interval."
        )
    if len(advised := sites[sites["narrower"] >= 0.02]):
        best = advised["advice"].mode()[0]
        sentences.append(
            f"What would narrow the totals' intervals most: {best}, by about "
            f"{advised.loc[advised['advice'] == best, 'narrower'].mean():.0%}"
            + (f", at {(advised['advice'] == best).sum()} of {len(sites)} sites." if len(sites) > 1 else ".")
        )
    return sentences
