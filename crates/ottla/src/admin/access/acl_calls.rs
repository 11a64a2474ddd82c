//! Creating, listing and deleting ACLs.

use ottla_protocol::messages::create_acls_request::AclCreation;
use ottla_protocol::messages::delete_acls_request::DeleteAclsFilter;
use ottla_protocol::messages::delete_acls_response::DeleteAclsFilterResult;
use ottla_protocol::messages::{
    CreateAclsRequest, DeleteAclsRequest, DescribeAclsRequest, DescribeAclsResponse,
};

use super::acl::{
    Acl, AclFilter, AclOperation, AclPattern, AclPermission, AclResource, AclResourceKind,
};
use crate::Result;
use crate::admin::engine::{Answer, Key, Route, accepted, entries, invalid, text};
use crate::admin::{Admin, Call, Results};

/// In a filter: any value, and any pattern that the name fits.
const ANY: i8 = 1;
const MATCH: i8 = 2;
/// Well below the 10,000 records that a KRaft controller writes for one request.
const ACLS_PER_REQUEST: usize = 1000;

impl Admin {
    /// Creates ACLs. One that exists succeeds. The brokers take a moment to hear of them.
    pub fn create_acls(&self, acls: impl IntoIterator<Item = Acl>) -> Call<Results<Acl>> {
        let items = acls.into_iter().map(|acl| (acl.clone(), creation(acl)));
        let items: Vec<_> = items.collect();
        self.call(async move |session| {
            let job = session.job("create", items).changing(|_| Route::Controller);
            job.per_request(ACLS_PER_REQUEST)
                .run(
                    |batch| {
                        CreateAclsRequest::default()
                            .with_creations(entries(batch))
                            .into()
                    },
                    |response, asked| {
                        let results = response.results.iter();
                        asked.in_order(results.map(|it| accepted(it.error_code, &it.error_message)))
                    },
                )
                .await
        })
    }

    /// The ACLs that a filter selects, in order.
    pub fn list_acls(&self, filter: AclFilter) -> Call<Result<Vec<Acl>>> {
        self.call(async move |session| {
            let request = |_: &_, filter: &DeleteAclsFilter| {
                DescribeAclsRequest::default()
                    .with_resource_type_filter(filter.resource_type_filter)
                    .with_resource_name_filter(filter.resource_name_filter.clone())
                    .with_pattern_type_filter(filter.pattern_type_filter)
                    .with_principal_filter(filter.principal_filter.clone())
                    .with_host_filter(filter.host_filter.clone())
                    .with_operation(filter.operation)
                    .with_permission_type(filter.permission_type)
            };
            let job = session.job("list", [("the ACLs", wire_filter(&filter))]);
            job.singly(request, listed).await.one()
        })
    }

    /// Deletes the ACLs that each filter selects, and gives them. Those that an attempt deleted
    /// whose reply was lost are not among them.
    pub fn delete_acls(
        &self,
        filters: impl IntoIterator<Item = impl Into<AclFilter>>,
    ) -> Call<Results<AclFilter, Vec<Acl>>> {
        let filters = filters.into_iter().map(Into::<AclFilter>::into);
        let items: Vec<_> = filters.map(|it| (it.clone(), wire_filter(&it))).collect();
        self.call(async move |session| {
            let job = session.job("delete", items).changing(|_| Route::Controller);
            job.per_request(ACLS_PER_REQUEST)
                .run(
                    |batch| {
                        DeleteAclsRequest::default()
                            .with_filters(entries(batch))
                            .into()
                    },
                    |response, asked| asked.in_order(response.filter_results.iter().map(deleted)),
                )
                .await
        })
    }
}

impl Key for Acl {
    fn label(&self) -> String {
        format!("the ACL \"{self}\"")
    }
}

impl Key for AclFilter {
    fn label(&self) -> String {
        "ACLs".to_owned()
    }
}

fn creation(acl: Acl) -> Answer<AclCreation> {
    let exact = wire_filter(&acl.into())?;
    Ok(AclCreation::default()
        .with_resource_type(exact.resource_type_filter)
        .with_resource_name(exact.resource_name_filter.unwrap_or_default())
        .with_resource_pattern_type(exact.pattern_type_filter)
        .with_principal(exact.principal_filter.unwrap_or_default())
        .with_host(exact.host_filter.unwrap_or_default())
        .with_operation(exact.operation)
        .with_permission_type(exact.permission_type))
}

fn wire_filter(filter: &AclFilter) -> Answer<DeleteAclsFilter> {
    let optional = |name: &Option<String>| name.as_deref().map(text).transpose();
    // A broker hangs up on a request that has one.
    let known = |code: Option<i8>| match code {
        Some(0) => Err(invalid("a broker cannot be sent the value Unknown")),
        code => Ok(code.unwrap_or(ANY)),
    };
    let pattern = filter.pattern.map(|it| it as i8);
    Ok(DeleteAclsFilter::default()
        .with_resource_type_filter(known(filter.kind.map(|it| it as i8))?)
        .with_resource_name_filter(optional(&filter.name)?)
        .with_pattern_type_filter(known(pattern.or(filter.name.as_ref().and(Some(MATCH))))?)
        .with_principal_filter(optional(&filter.principal)?)
        .with_host_filter(optional(&filter.host)?)
        .with_operation(known(filter.operation.map(|it| it as i8))?)
        .with_permission_type(known(filter.permission.map(|it| it as i8))?))
}

fn listed(response: DescribeAclsResponse) -> Answer<Vec<Acl>> {
    accepted(response.error_code, &response.error_message)?;
    let acls = response.resources.iter().flat_map(|on| {
        on.acls.iter().map(|it| Acl {
            resource: resource(on.resource_type, &on.resource_name, on.pattern_type),
            principal: it.principal.to_string(),
            host: it.host.to_string(),
            operation: operation(it.operation),
            permission: permission(it.permission_type),
        })
    });
    let mut acls: Vec<_> = acls.collect();
    acls.sort();
    Ok(acls)
}

fn deleted(result: &DeleteAclsFilterResult) -> Answer<Vec<Acl>> {
    accepted(result.error_code, &result.error_message)?;
    let acls = result.matching_acls.iter().map(|it| {
        accepted(it.error_code, &it.error_message).map(|()| Acl {
            resource: resource(it.resource_type, &it.resource_name, it.pattern_type),
            principal: it.principal.to_string(),
            host: it.host.to_string(),
            operation: operation(it.operation),
            permission: permission(it.permission_type),
        })
    });
    let mut acls: Vec<_> = acls.collect::<Answer<_>>()?;
    acls.sort();
    Ok(acls)
}

fn resource(kind: i8, name: &str, pattern: i8) -> AclResource {
    use AclResourceKind::*;
    let kinds = [
        Topic,
        Group,
        Cluster,
        TransactionalId,
        DelegationToken,
        User,
    ];
    let patterns = [AclPattern::Literal, AclPattern::Prefixed];
    AclResource {
        kind: kinds
            .into_iter()
            .find(|it| *it as i8 == kind)
            .unwrap_or(Unknown),
        name: name.to_owned(),
        pattern: patterns
            .into_iter()
            .find(|it| *it as i8 == pattern)
            .unwrap_or(AclPattern::Unknown),
    }
}

fn operation(code: i8) -> AclOperation {
    use AclOperation::*;
    let known = [
        All,
        Read,
        Write,
        Create,
        Delete,
        Alter,
        Describe,
        ClusterAction,
        DescribeConfigs,
        AlterConfigs,
        IdempotentWrite,
        CreateTokens,
        DescribeTokens,
        TwoPhaseCommit,
    ];
    known
        .into_iter()
        .find(|it| *it as i8 == code)
        .unwrap_or(Unknown)
}

fn permission(code: i8) -> AclPermission {
    use AclPermission::*;
    [Deny, Allow]
        .into_iter()
        .find(|it| *it as i8 == code)
        .unwrap_or(Unknown)
}
