"""The part of GitHub's published GraphQL schema that the stand-in serves. The whole takes seconds to load."""

from functools import cache

import graphql

from tests.support.github_api.published import cached_part

# A field is kept, exactly as published, if it returns one of these types, an enum or a scalar.
TYPES = """
    Query Mutation Node Actor User Bot Repository PageInfo Issue PullRequest
    Discussion DiscussionConnection DiscussionCategory DiscussionCategoryConnection
    SearchResultItem SearchResultItemConnection
    DiscussionComment DiscussionCommentConnection
    PullRequestReviewThread PullRequestReviewThreadConnection
    PullRequestReviewComment PullRequestReviewCommentConnection
    CreateDiscussionPayload UpdateDiscussionPayload CloseDiscussionPayload AddDiscussionCommentPayload
    ResolveReviewThreadPayload AddPullRequestReviewThreadReplyPayload
    IssueComment Minimizable MinimizeCommentPayload UpdateDiscussionCommentPayload AddReactionPayload
    IssueConnection PullRequestConnection Label LabelConnection UserConnection Milestone
""".split()  # noqa: SIM905


def _prune(text):
    types = graphql.build_schema(text, assume_valid=True).type_map
    needed = set()

    def declare(name, field):
        """Return a field or an argument in the schema language, and note the types that it needs."""
        needed.add(graphql.get_named_type(field.type).name)
        arguments = ", ".join(declare(*pair) for pair in getattr(field, "args", {}).items())
        default = getattr(field.ast_node, "default_value", None)
        ending = f" = {graphql.print_ast(default)}" if default else ""
        return f"{name}{f'({arguments})' if arguments else ''}: {field.type}{ending}"

    def is_kept(field):
        named = graphql.get_named_type(field.type)
        return named.name in TYPES or graphql.is_leaf_type(named)

    written = {}
    for name in TYPES:
        if graphql.is_union_type(types[name]):
            members = [one.name for one in types[name].types if one.name in TYPES]
            written[name] = f"union {name} = {' | '.join(members)}"
            continue
        fields = [declare(key, field) for key, field in types[name].fields.items() if is_kept(field)]
        interfaces = " & ".join(one.name for one in types[name].interfaces if one.name in TYPES)
        keyword = "interface" if graphql.is_interface_type(types[name]) else "type"
        written[name] = f"{keyword} {name} {interfaces and f'implements {interfaces}'} {{{' '.join(fields)}}}"
    while needed - set(written):
        name = min(needed - set(written))
        if graphql.is_input_object_type(types[name]):
            written[name] = (
                f"input {name} {{{' '.join(declare(*pair) for pair in types[name].fields.items())}}}"
            )
        elif graphql.is_enum_type(types[name]):
            written[name] = f"enum {name} {{{' '.join(types[name].values)}}}"
        else:
            written[name] = "" if graphql.is_specified_scalar_type(types[name]) else f"scalar {name}"
    return "\n".join(written.values())


@cache
def schema():
    return graphql.build_schema(cached_part("graphql-schema", _prune, key=TYPES), assume_valid=True)
