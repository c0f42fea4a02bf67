"""Edits to copies of C files, which ignore layout and comments and fail unless they apply."""
import re
from dataclasses import dataclass

GAP = r"(?:\s|/\*(?:(?!\*/).)*\*/)*"


def find_once(pattern: str, text: str, what: str) -> re.Match[str]:
    matches = list(re.finditer(pattern, text, re.DOTALL | re.MULTILINE))
    if len(matches) != 1:
        raise SystemExit(f"{what}: found {len(matches)} times, not once")
    return matches[0]


def find_function(text: str, name: str) -> re.Match[str]:
    return find_once(rf"^\w[^\n(]*\b{name}\([^;{{]*\{{.*?^\}}", text, f"{name}()")


@dataclass(frozen=True)
class Edit:
    path: str
    function: str  # Empty for the whole file.
    old: str
    new: str

    def apply(self, text: str) -> str:
        start, end = find_function(text, self.function).span() if self.function else (0, len(text))
        tokens = [rf"\b{token}\b" if token.isidentifier() else re.escape(token)
                  for token in re.findall(r"\w+|\S", self.old)]
        match = find_once(GAP.join(tokens), text[start:end],
                          f"{self.path}: {self.function}: `{self.old}`")
        same_lines = "\n" * match[0].count("\n")
        return text[:start + match.start()] + self.new + same_lines + text[start + match.end():]
