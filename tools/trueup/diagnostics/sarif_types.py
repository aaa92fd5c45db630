"""The objects of SARIF 2.1.0 that trueup writes, under the standard's own property names."""

from __future__ import annotations

from typing import Literal, TypedDict

from trueup.diagnostics.rule import Level


class _Text(TypedDict):
    text: str


class Message(_Text, total=False):
    markdown: str


class Configuration(TypedDict):
    level: Level


class ReportingDescriptor(TypedDict):
    id: str
    name: str
    shortDescription: Message
    fullDescription: Message
    help: Message
    defaultConfiguration: Configuration


class ToolComponent(TypedDict):
    name: str
    version: str
    rules: list[ReportingDescriptor]


class Tool(TypedDict):
    driver: ToolComponent


class ArtifactLocation(TypedDict, total=False):
    uri: str
    uriBaseId: str


class Region(TypedDict):
    startLine: int
    startColumn: int
    endLine: int
    endColumn: int


class PhysicalLocation(TypedDict, total=False):
    artifactLocation: ArtifactLocation
    region: Region


class LogicalLocation(TypedDict):
    fullyQualifiedName: str


class Location(TypedDict, total=False):
    physicalLocation: PhysicalLocation
    logicalLocations: list[LogicalLocation]


class Replacement(TypedDict):
    deletedRegion: Region
    insertedContent: _Text


class ArtifactChange(TypedDict):
    artifactLocation: ArtifactLocation
    replacements: list[Replacement]


class Fix(TypedDict):
    description: Message
    artifactChanges: list[ArtifactChange]
    properties: dict[str, bool]


class _Result(TypedDict):
    ruleId: str
    ruleIndex: int
    level: Level
    message: Message
    locations: list[Location]
    partialFingerprints: dict[str, str]


class Result(_Result, total=False):
    fixes: list[Fix]


class Notification(TypedDict):
    level: Level
    message: Message


class Invocation(TypedDict):
    executionSuccessful: bool
    toolExecutionNotifications: list[Notification]


class Run(TypedDict):
    tool: Tool
    invocations: list[Invocation]
    columnKind: Literal["unicodeCodePoints"]
    newlineSequences: list[str]
    results: list[Result]


Log = TypedDict("Log", {"$schema": str, "version": Literal["2.1.0"], "runs": list[Run]})
