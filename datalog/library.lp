% Ready rules, which every query can use. The comment on a predicate is its line in the listing.

% the fact is in a stored match of a rule that derives Pred
uses(Pred,S,P,O) :- evidence(Pred,_,S,P,O).

% some rule derives Pred with a match that leaves out this fact, which another rule uses
backed_without(Pred,S,P,O) :- uses(Pred,S,P,O), derives(Rule,Pred), not evidence(Pred,Rule,S,P,O).

% every stored match for Pred uses the fact; others may exist, and --without tells
may_depend_on(Pred,S,P,O) :- uses(Pred,S,P,O), not backed_without(Pred,S,P,O).

% N rules derive Pred
rule_count(Pred,N) :- prediction(Pred,_,_,_,_), N = #count { Rule : derives(Rule,Pred) }.

% this rule alone derives Pred, perhaps by several matches
single_support(Pred,Rule) :- rule_count(Pred,1), derives(Rule,Pred).

% no rule that derives Pred has a higher score
best_rule(Pred,Rule) :- derives(Rule,Pred), rule(Rule,_,_,Score),
    Score = #max { Other : derives(R,Pred), rule(R,_,_,Other) }.

% the rule derives N predictions
coverage(Rule,N) :- rule(Rule,_,_,_), N = #count { Pred : derives(Rule,Pred) }.

% the entity or value is in the rule's match for Pred
in_rule(Pred,Rule,Entity) :- evidence(Pred,Rule,Entity,_,_).
in_rule(Pred,Rule,Entity) :- evidence(Pred,Rule,_,_,Entity).

% the entity is on a path that explains Pred
on_path(Pred,Path,Entity) :- path(Path,Pred,_,_), path_edge(Path,_,Entity,_,_).
on_path(Pred,Path,Entity) :- path(Path,Pred,_,_), path_edge(Path,_,_,_,Entity).

% the entity is in an occurrence of the concept around Pred
in_concept(Pred,Concept,Entity) :-
    about(Graph,Pred), occurrence(Occ,Concept,Graph), member(Occ,Entity).

% a rule's match, a path and a concept for Pred share the entity
agree(Pred,Entity,Rule,Path,Concept) :-
    in_rule(Pred,Rule,Entity), on_path(Pred,Path,Entity), in_concept(Pred,Concept,Entity).

% the fact is in a rule's match for Pred, and on one of its paths
agree_on_fact(Pred,S,P,O) :- uses(Pred,S,P,O), path(Path,Pred,_,_), path_edge(Path,_,S,P,O).
